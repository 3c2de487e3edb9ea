// What the gradients of filters and of distances share.
#pragma once

#include "runtime/call.hpp"

namespace hl {

// Throws unless `of` names the first or the second input. True for the second.
bool is_of_second(int of);

// Throws unless the argument has the shape of the operation's result.
void check_like_result(const Argument& argument, Shape result);

// sum += terms, which broadcast. Both are on the call's device.
void add_into(const View& sum, const View& terms, Call& call);

// Adds up `terms`, in place, along the axes on which `sum` has length 1 or which it lacks, and
// copies the totals to it.
void sum_repeats(View terms, const View& sum, Call& call);

// Has `make` write some dense arrays like `sum`, one after another, and adds them up into it. There
// are as many as are `wanted`, within a fixed budget of memory.
void sum_slices(const View& sum, i64 wanted, Call& call,
                const std::function<void(Address slices, i64 count)>& make);

}  // namespace hl
