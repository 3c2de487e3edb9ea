// Computes Canberra distances from C++. Usage: distances_cpp [DEVICE]
#include <hotloop/hotloop.hpp>
#include <iostream>
#include <vector>

int main(int argc, char** argv) {
  try {
    const std::vector<double> query = {0, 3, 0};
    const std::vector<double> rows = {0, 3, 0, 0, 1, 0, 2, 3, 0};
    std::vector<double> distances(3);
    hotloop::cdist(hotloop::view(query.data(), {1, 3}), hotloop::view(rows.data(), {3, 3}),
                   hotloop::view(distances.data(), {1, 3}), "canberra",
                   argc > 1 ? argv[1] : nullptr);
    for (const double distance : distances) std::cout << distance << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
