// How a rank filter's pixels become keys (see keys.h), in the common subset of C++ and OpenCL C.

typedef struct Keying {
  i64 magnitude;  // the bits below the sign, for floats
  i64 descends;   // 0 or -1
  i64 shift;      // includes -lift
  i64 lift;
  // These keys are from before the lift.
  i64 hole, hole_width;  // of the no-data value, which has two keys if it is a float's zero
  i64 valid;             // the least that is not missing
  i64 missing;           // for a missing output
  // These are pixels' bits.
  i64 nodata, cval;
} Keying;
