// Gives the fuzzer's target the same random inputs each time, with any compiler.
#include <array>
#include <random>

#include "calls.hpp"

int main(int argc, char** argv) {
  constexpr int kInputs = 20000;
  LLVMFuzzerInitialize(&argc, &argv);
  std::mt19937 random;  // the default seed
  std::array<std::uint8_t, 256> bytes{};
  for (int input = 0; input < kInputs; ++input) {
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random());
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
