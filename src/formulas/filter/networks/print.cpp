// The build's program that writes built_in_networks.h, to the path that it is given.
#include <fstream>

#include "formulas/filter/networks/built_in.hpp"

int main(int count, char** arguments) {
  if (count != 2) return 2;
  std::ofstream file(arguments[1]);
  for (int number = 0; number < std::ssize(hl::kBuiltIns); ++number)
    file << hl::text_of_network(number);
  file.close();
  return file ? 0 : 1;
}
