// Moves elements between any two layouts, dtypes and places.
#pragma once

#include "runtime/streaming/staging.hpp"

namespace hl {

// Whether two views of one shape have their neighbours in memory along different long axes.
bool are_transposed(const View& a, const View& b);

// A dense array that lasts until the call ends.
View temporary(Shape shape, hl_dtype dtype, hl_device device, Context& context);

// to = from * scale. The views have one shape and do not overlap, `to` is aligned, and they are on
// one device unless one of them is on the host.
void transfer(const View& from, const View& to, Context& context, double scale = 1);

// The same from a dense array on a device to the host, which gets it as `arrivals` land.
void start_download(const View& from, const View& to, Context& context, Arrivals& arrivals,
                    double scale = 1);

void fill(const View& to, double value, Context& context);

// A dense temporary copy.
View copy_of(const View& from, hl_dtype dtype, hl_device device, Context& context);

}  // namespace hl
