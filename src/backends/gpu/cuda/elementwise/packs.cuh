// Moves a thread's fragment of an elementwise operand between memory and registers.
//
// The dtype is known only at run time. It is the same for all threads, and one switch serves all of
// a thread's packs, so that costs little. Loads keep their bits as they come: converting at once
// would wait for one operand before the other is asked for.
#pragma once

#include "backends/gpu/cuda/backend.cuh"
#include "formulas/elementwise/arithmetic.hpp"

namespace hl::cuda {

template <class T, int kLanes>
struct Lanes {
  T lane[kLanes];
};

// The same in whole registers. Otherwise, across a branch, the compiler would give each byte one of
// its own.
template <class T, int kLanes>
using Packed =
    std::conditional_t<(sizeof(T) < 4), Lanes<unsigned, kLanes * sizeof(T) / 4>, Lanes<T, kLanes>>;

// Which elements of a run a thread has: packs that start `gap` elements apart.
struct Fragment {
  int gap;
  int remaining;  // the elements from its first to the run's end, or more than it needs
  bool is_whole;  // whether each pack is aligned, and wholly inside or outside the run
};

// Calls visitor(Bits{}) with the unsigned type of that size, which is at most kWidest.
template <int kWidest, class Visitor>
__device__ __forceinline__ void visit_size(int size, Visitor visitor) {
  if constexpr (kWidest > 1) {
    if (size < kWidest) return visit_size<kWidest / 2>(size, visitor);
  }
  if constexpr (kWidest == 1) visitor(std::uint8_t{});
  if constexpr (kWidest == 2) visitor(std::uint16_t{});
  if constexpr (kWidest == 4) visitor(std::uint32_t{});
  if constexpr (kWidest == 8) visitor(std::uint64_t{});
}

// It takes a value, because memcpy would read memory a byte at a time.
template <class From>
__device__ __forceinline__ uint4 padded(From from) {
  uint4 bits = {};
  if constexpr (std::is_integral_v<From> && sizeof from < 4) {
    bits.x = from;  // a load widens for free, but memcpy would wait for it
  } else {
    memcpy(&bits, &from, sizeof from);
  }
  return bits;
}

// kPacks packs of kLanes elements. Those of a narrow dtype fill only the start of their 16 bytes.
template <int kPacks, int kLanes>
struct Packs {
  static constexpr int kWidest = kPackBytes / kLanes;
  template <class T>
  using Values = Lanes<Packed<T, kLanes>, kPacks>;
  // The type that moves a pack in one instruction.
  template <class Bits, int kBytes = kLanes * sizeof(Bits)>
  using Word = std::conditional_t<
      kBytes == 16, uint4,
      std::conditional_t<kBytes == 8, uint2, std::conditional_t<kBytes == 4, unsigned, ushort>>>;

  // Of an operand that repeats, only one element is loaded, and `repeat` must follow.
  __device__ __forceinline__ void load(const std::byte* from, int size, bool repeats,
                                       const Fragment& fragment) {
    visit_size<kWidest>(size, [&]<class Bits>(Bits) {
      const auto* first = reinterpret_cast<const Bits*>(from);
      if (repeats) {
        bits[0] = padded(*first);
      } else if (fragment.is_whole) {
#pragma unroll
        for (int p = 0; p < kPacks; ++p) {
          if (p * fragment.gap < fragment.remaining)
            bits[p] = padded(*reinterpret_cast<const Word<Bits>*>(first + p * fragment.gap));
        }
      } else {
#pragma unroll
        for (int p = 0; p < kPacks; ++p) {
          Lanes<Bits, kLanes> some;
          const int at = p * fragment.gap;
#pragma unroll
          for (int k = 0; k < kLanes; ++k)
            some.lane[k] = k < fragment.remaining - at ? first[at + k] : Bits{0};
          bits[p] = padded(some);
        }
      }
    });
  }

  __device__ __forceinline__ void repeat(int size) {
    const unsigned word = __byte_perm(bits[0].x, 0, size == 1 ? 0 : size == 2 ? 0x1010 : 0x3210);
    const unsigned next = size == 8 ? bits[0].y : word;
#pragma unroll
    for (uint4& pack : bits) pack = {word, next, word, next};
  }

  __device__ __forceinline__ void store(std::byte* to, int size, const Fragment& fragment) const {
    visit_size<kWidest>(size, [&]<class Bits>(Bits) {
      auto* first = reinterpret_cast<Bits*>(to);
      if (fragment.is_whole) {
#pragma unroll
        for (int p = 0; p < kPacks; ++p) {
          if (p * fragment.gap < fragment.remaining)
            *reinterpret_cast<Word<Bits>*>(first + p * fragment.gap) =
                same_bits<Word<Bits>>(bits[p]);
        }
        return;
      }
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        const auto some = same_bits<Lanes<Bits, kLanes>>(bits[p]);
        const int at = p * fragment.gap;
#pragma unroll
        for (int k = 0; k < kLanes; ++k) {
          if (k < fragment.remaining - at) first[at + k] = some.lane[k];
        }
      }
    });
  }

  // From `dtype` to T, whose code is `real`.
  template <class T>
  __device__ __forceinline__ Values<T> promoted(hl_dtype dtype, hl_dtype real) const {
    if constexpr (sizeof(T) == kWidest) {
      if (dtype == real) return same_bits<Values<T>>(*this);
    }
    if constexpr (sizeof(T) == 1) {  // from bools
      auto words = same_bits<Lanes<unsigned, kPacks * 4>>(*this);
#pragma unroll
      for (unsigned& word : words.lane) word = __vsetne4(word, 0);
      return same_bits<Values<T>>(words);
    } else {
      Values<T> values = {};
      visit_dtype(dtype, [&]<class Stored>(Stored) {
        if constexpr (sizeof(Stored) <= kWidest && arithmetic::kPromotes<Stored, T>) {
#pragma unroll
          for (int p = 0; p < kPacks; ++p) {
            const auto stored = same_bits<Lanes<Stored, kLanes>>(bits[p]);
            Lanes<T, kLanes> wide;
#pragma unroll
            for (int k = 0; k < kLanes; ++k) wide.lane[k] = to_real<T>(stored.lane[k]);
            values.lane[p] = same_bits<Packed<T, kLanes>>(wide);
          }
        }
      });
      return values;
    }
  }

  // From T to `dtype`. Only floats are stored as another dtype.
  template <class T>
  static __device__ __forceinline__ Packs of(const Values<T>& values, hl_dtype dtype,
                                             hl_dtype real) {
    if constexpr (std::is_integral_v<T>) {
      return same_bits<Packs>(values);
    } else {
      if constexpr (sizeof(T) == kWidest) {
        if (dtype == real) return same_bits<Packs>(values);
      }
      Packs packs = {};
      visit_dtype(dtype, [&]<class Stored>(Stored) {
        if constexpr (sizeof(Stored) <= kWidest) {
#pragma unroll
          for (int p = 0; p < kPacks; ++p) {
            Lanes<Stored, kLanes> stored;
#pragma unroll
            for (int k = 0; k < kLanes; ++k)
              stored.lane[k] = from_real<Stored>(values.lane[p].lane[k]);
            packs.bits[p] = padded(stored);
          }
        }
      });
      return packs;
    }
  }

  uint4 bits[kPacks];
};

}  // namespace hl::cuda
