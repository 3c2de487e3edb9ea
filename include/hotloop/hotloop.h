/* hotloop: filters, distances and arithmetic on CUDA, OpenCL and SIMD CPUs. C99.
 *
 * - A function that can fail returns an hl_status; hl_last_error() then names the cause.
 * - The caller owns every array. A call that reads and writes only device memory is queued on
 *   hl_options.stream, and its arrays must outlive that work. A call whose output is in host
 *   memory blocks. Host inputs may be reused as soon as a call returns.
 * - Structs that begin with `size` can grow. Fill them with their _init function, then set fields.
 *   Wherever a pointer to one is taken as an input, NULL means the defaults. A library refuses a
 *   struct in which a field that it does not know is set.
 * - Every function may be called from many threads at once. */
#ifndef HOTLOOP_HOTLOOP_H_
#define HOTLOOP_HOTLOOP_H_

#include <stddef.h>
#include <stdint.h>

#define HL_VERSION "0.1.0"
#define HL_MAX_DIMS 16
#define HL_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status ---- */

typedef enum hl_status {
  HL_OK = 0,
  HL_ERROR_VALUE = 1,      /* a wrong shape, option or pointer */
  HL_ERROR_TYPE = 2,       /* a wrong dtype */
  HL_ERROR_MEMORY = 3,     /* out of memory, or over a limit on it */
  HL_ERROR_DEVICE = 4,     /* a device is missing, or its driver failed */
  HL_ERROR_CANCELLED = 5,  /* hl_options.cancel asked to stop; the output is unspecified */
  HL_ERROR_INTERNAL = 6,   /* a fault in hotloop */
  HL_ERROR_UNSUPPORTED = 7 /* a gradient that hotloop lacks */
} hl_status;

/* The loaded library's version, as "major.minor.patch". */
HL_API const char* hl_version(void);

/* The message of this thread's last failure, valid until its next one. */
HL_API const char* hl_last_error(void);

/* ---- Devices ---- */

typedef enum hl_device_kind {
  HL_DEVICE_CPU = 0,
  HL_DEVICE_CUDA = 1,
  HL_DEVICE_OPENCL = 2
} hl_device_kind;

typedef struct hl_device {
  int32_t kind; /* hl_device_kind */
  int32_t index;
} hl_device;

typedef struct hl_device_info {
  size_t size;
  const char* name;  /* "cpu", "cuda:0", "opencl:1"; both strings live as long as the library */
  const char* model; /* as the driver reports it */
  int64_t memory;    /* bytes */
  int32_t is_gpu;
  int32_t has_float64;
} hl_device_info;

/* Counts the devices of one kind. A missing driver is a count of 0, and hl_device_find says why. */
HL_API int hl_device_count(int kind, int* count);

/* Looks up "cpu", "cuda", "cuda:1", "opencl", ... A bare "opencl" prefers a GPU. */
HL_API int hl_device_find(const char* name, hl_device* device);

/* Finds the CUDA device that owns `pointer`. */
HL_API int hl_device_of_cuda_pointer(const void* pointer, hl_device* device);

HL_API void hl_device_info_init(hl_device_info* info, size_t size);
HL_API int hl_device_describe(hl_device device, hl_device_info* info);

/* The bytes of host memory that this process can still take, within its cgroup's limit. */
HL_API int hl_available_memory(int64_t* bytes);

/* The number of CPU threads a call uses by default. Setting 0 restores HOTLOOP_NUM_THREADS, or else
 * one for each core that the process's affinity, its cgroup's quota and OMP_NUM_THREADS allow.
 * hl_get_num_threads gives 0, and leaves an error, if HOTLOOP_NUM_THREADS is not a count. */
HL_API int hl_set_num_threads(int count);
HL_API int hl_get_num_threads(void);

/* A stream is a cudaStream_t or an in-order cl_command_queue. NULL is CUDA's legacy default
 * stream, or hotloop's own OpenCL queue. hl_synchronize also takes HL_ALL_STREAMS, which is the
 * whole of a CUDA device, and the same as NULL elsewhere. So does hl_free, which then lets any
 * stream finish the work that it has. Neither may be given it while a CUDA graph is captured. */
#define HL_ALL_STREAMS ((void*)~(uintptr_t)0)

/* Blocks until the work queued on `stream` is done. */
HL_API int hl_synchronize(hl_device device, void* stream);

/* Makes later work on `waiter` run after all that is now queued on `producer`. Does not block. */
HL_API int hl_stream_wait(hl_device device, void* waiter, void* producer);

/* ---- Arrays ---- */

typedef enum hl_dtype {
  HL_BOOL = 1,
  HL_U8 = 2,
  HL_I8 = 3,
  HL_U16 = 4,
  HL_I16 = 5,
  HL_U32 = 6,
  HL_I32 = 7,
  HL_U64 = 8,
  HL_I64 = 9,
  HL_F16 = 10,
  HL_BF16 = 11,
  HL_F32 = 12,
  HL_F64 = 13
} hl_dtype;

typedef struct hl_array {
  void* data;     /* a host pointer, a CUDA pointer or a cl_mem */
  int64_t offset; /* bytes from `data` to the element whose indices are all 0 */
  hl_device device;
  int32_t dtype; /* hl_dtype */
  int32_t ndim;
  int64_t shape[HL_MAX_DIMS];
  int64_t strides[HL_MAX_DIMS]; /* bytes; an input's may be zero, and anyone's negative */
} hl_array;

/* Describes dense, row-major host memory. Change `device` or `strides` afterwards if need be. */
HL_API int hl_array_init(hl_array* array, const void* data, int dtype, int ndim,
                         const int64_t* shape);

/* Allocates dense memory for array's device, dtype and shape, and sets data, offset and strides.
 * Both functions are ordered on `stream`. The memory counts against HOTLOOP_DEVICE_MEMORY. */
HL_API int hl_allocate(hl_array* array, void* stream);
HL_API int hl_free(hl_array* array, void* stream);

/* ---- Options common to all operations ---- */

/* What a call would do. */
typedef struct hl_plan {
  size_t size;
  hl_array result;           /* the output's shape and dtype, dense, on the host, with no data */
  hl_device device;          /* where the call would run */
  const char* method;        /* the strings live as long as the library */
  const char* reason;        /* why that device */
  const char* method_reason; /* why that method */
} hl_plan;

HL_API void hl_plan_init(hl_plan* plan, size_t size);

typedef struct hl_options {
  size_t size;
  /* A device name. With NULL a call runs where its arrays are or, if all are on the host, on the
   * device that HOTLOOP_DEVICE names, or else on the one expected to finish first. If that
   * one is a GPU, and it fails or is full, the CPU takes over. */
  const char* device;
  void* stream;
  int32_t threads;      /* the most CPU threads; 0 for hl_get_num_threads() */
  int64_t memory_limit; /* the most bytes of temporary arrays; 0 for no limit */
  /* Called on the calling thread, about 20 times a second, while a call blocks.
   * A non-zero return ends the call with HL_ERROR_CANCELLED. */
  int (*cancel)(void* context);
  void* cancel_context;
  /* If set, the call checks its arguments and fills this in, and does not run. `out` may then be
   * NULL, which is the way to learn a result's shape and dtype. */
  hl_plan* plan;
  /* If set, an output may be NULL, and the call asks for it on the calling thread, once it knows
   * the size. Several outputs are asked for in the order of the arguments. The array comes as
   * hl_plan.result does, and the callback gives it data and, if need be, a device. A non-zero
   * return ends the call with HL_ERROR_CANCELLED. */
  int (*make_out)(void* context, hl_array* out);
  void* make_out_context;
  /* If set, temporary arrays on a CUDA or OpenCL device come from these two, on the calling thread.
   * `allocate` gives a cl_mem, or a CUDA pointer that is a multiple of 256; NULL ends the call with
   * HL_ERROR_MEMORY. Both are ordered on `stream`, as cudaMallocAsync and cudaFreeAsync are: work
   * that is already queued there may still use the memory that `release` is given. */
  void* (*allocate)(void* context, hl_device device, int64_t bytes, void* stream);
  void (*release)(void* context, hl_device device, void* memory, void* stream);
  void* allocator_context;
} hl_options;

HL_API void hl_options_init(hl_options* options, size_t size);

/* Copies between arrays of one shape, in any layout, on one device or to or from the host.
 * Different dtypes convert through float64; integers round half to even and saturate.
 * options->device is not used. */
HL_API int hl_copy(const hl_array* from, const hl_array* to, const hl_options* options);

/* The same for arrays of one dtype, and only where `mask` is not 0. That has one-byte elements, and
 * the arrays' shape, or all of it but the last axis. */
HL_API int hl_copy_where(const hl_array* from, const hl_array* mask, const hl_array* to,
                         const hl_options* options);

/* ---- Filters ---- */

typedef enum hl_border {
  HL_BORDER_REFLECT = 0,  /* c b a | a b c | c b a */
  HL_BORDER_CONSTANT = 1, /* k k k | a b c | k k k */
  HL_BORDER_NEAREST = 2,  /* a a a | a b c | c c c */
  HL_BORDER_MIRROR = 3,   /* b c b | a b c | b a b */
  HL_BORDER_WRAP = 4      /* a b c | a b c | a b c */
} hl_border;

typedef enum hl_extent { HL_EXTENT_SAME = 0, HL_EXTENT_VALID = 1, HL_EXTENT_FULL = 2 } hl_extent;

typedef enum hl_method {
  HL_METHOD_AUTO = 0, /* whichever is expected to be quickest */
  HL_METHOD_DIRECT = 1,
  HL_METHOD_SEPARABLE = 2, /* for an outer product; waits for weights that are on a GPU */
  HL_METHOD_FFT = 3
} hl_method;

/* What becomes of missing pixels: NaN, and those equal to `nodata`. A missing output is NaN, or
 * `nodata` if that is given. */
typedef enum hl_nan_policy {
  HL_NAN_PROPAGATE = 0, /* an output that gives one a non-zero weight is missing */
  HL_NAN_OMIT = 1       /* the weights of the valid pixels are scaled up to the sum of all */
} hl_nan_policy;

typedef struct hl_filter_options {
  size_t size;
  int32_t border;              /* hl_border */
  int32_t extent;              /* hl_extent */
  double cval;                 /* the value outside the image, for HL_BORDER_CONSTANT */
  int64_t origin[HL_MAX_DIMS]; /* for each filtered axis, as in scipy.ndimage */
  int32_t method;              /* hl_method */
  int32_t num_axes;            /* 0 to filter along every axis of the image */
  int32_t axes[HL_MAX_DIMS];   /* of the image, for the last axes of the weights; may be negative */
  int32_t nan_policy;          /* hl_nan_policy */
  int32_t has_nodata;
  double nodata;
  /* These three give other libraries' results. They take no missing values but propagated NaN, and
   * no integers whose sums may pass 2^53. */
  double offset;     /* added to each sum */
  int32_t truncates; /* non-zero to cast to an integer `out` as C does: towards 0, and wrapping */
  double margin;     /* a sum that is this little short of an integer is then cast to it */
} hl_filter_options;

HL_API void hl_filter_options_init(hl_filter_options* filter, size_t size);

/* If the weights have more axes than are filtered, their leading axes hold several filters. Those
 * axes broadcast against the image's other axes, and any that are left over come first in `out`.
 * `out` may have any dtype but HL_BOOL. */
HL_API int hl_correlate(const hl_array* image, const hl_array* weights,
                        const hl_filter_options* filter, const hl_array* out,
                        const hl_options* options);
HL_API int hl_convolve(const hl_array* image, const hl_array* weights,
                       const hl_filter_options* filter, const hl_array* out,
                       const hl_options* options);

typedef struct hl_gaussian_options {
  size_t size;
  int32_t border;   /* hl_border */
  int32_t num_axes; /* 0 for all axes of an image that has one or two */
  double cval;
  double truncate;           /* the filter's radius, in standard deviations; 0 for 4 */
  double sigma[HL_MAX_DIMS]; /* for each of those axes; 0 leaves one as it is */
  int32_t axes[HL_MAX_DIMS]; /* may count from the end */
  int32_t nan_policy;        /* hl_nan_policy */
  int32_t has_nodata;
  double nodata;
  int32_t method;             /* hl_method */
  int32_t order[HL_MAX_DIMS]; /* for each of the axes: which derivative, or 0 to blur */
} hl_gaussian_options;

HL_API void hl_gaussian_options_init(hl_gaussian_options* gaussian, size_t size);

/* As scipy.ndimage.gaussian_filter. `out` has the image's shape, and any dtype but HL_BOOL. */
HL_API int hl_gaussian_filter(const hl_array* image, const hl_gaussian_options* gaussian,
                              const hl_array* out, const hl_options* options);

typedef struct hl_uniform_options {
  size_t size;
  int32_t border;   /* hl_border */
  int32_t num_axes; /* 0 for all axes of an image that has one or two */
  double cval;
  int64_t length[HL_MAX_DIMS]; /* of the box, on each of those axes */
  int64_t origin[HL_MAX_DIMS];
  int32_t axes[HL_MAX_DIMS]; /* may count from the end */
  int32_t nan_policy;        /* hl_nan_policy */
  int32_t has_nodata;
  double nodata;
} hl_uniform_options;

HL_API void hl_uniform_options_init(hl_uniform_options* uniform, size_t size);

/* The mean of a box round each pixel. `out` has the image's shape, and any dtype but HL_BOOL. */
HL_API int hl_uniform_filter(const hl_array* image, const hl_uniform_options* uniform,
                             const hl_array* out, const hl_options* options);

typedef struct hl_rank_options {
  size_t size;
  int32_t border;   /* hl_border */
  int32_t num_axes; /* 0 for as many as the footprint has, or all of an image of one or two */
  double cval;      /* for integers it is truncated, and saturates */
  int64_t length[HL_MAX_DIMS]; /* of the box on each of those axes, if there is no footprint */
  int64_t origin[HL_MAX_DIMS];
  int32_t axes[HL_MAX_DIMS]; /* may count from the end */
  int32_t nan_policy;        /* hl_nan_policy; HL_NAN_OMIT ranks the valid pixels */
  int32_t has_nodata;
  double nodata;
} hl_rank_options;

HL_API void hl_rank_options_init(hl_rank_options* rank, size_t size);

/* Sorts the n pixels round each pixel, and takes number n * percentile / 100, rounded down, or the
 * last. A negative percentile has 100 added. The pixels are those where `footprint` is not 0, or a
 * box if that is NULL. It may extend along three axes, and the box of a minimum or maximum along
 * any number. The call waits to read a footprint that is on a GPU. `out` has the image's shape and
 * dtype. */
HL_API int hl_percentile_filter(const hl_array* image, double percentile, const hl_array* footprint,
                                const hl_rank_options* rank, const hl_array* out,
                                const hl_options* options);

/* The same for the percentiles 50, 0 and 100. */
HL_API int hl_median_filter(const hl_array* image, const hl_array* footprint,
                            const hl_rank_options* rank, const hl_array* out,
                            const hl_options* options);
HL_API int hl_minimum_filter(const hl_array* image, const hl_array* footprint,
                             const hl_rank_options* rank, const hl_array* out,
                             const hl_options* options);
HL_API int hl_maximum_filter(const hl_array* image, const hl_array* footprint,
                             const hl_rank_options* rank, const hl_array* out,
                             const hl_options* options);

/* ---- The caller's own formula ---- */

#define HL_MAX_NODES 8192
#define HL_MAX_ARRAYS 64 /* that a formula reads */
#define HL_MAX_RESULTS 8

/* A node's value is a scalar or a vector. Arithmetic takes vectors element by element, and repeats
 * a scalar. Its arguments have one dtype, which is its own too. It has the meaning of NumPy's
 * function of the same name, unless a comment gives another. */
typedef enum hl_op {
  /* These have no arguments, and `dtype` is set. An array has that dtype, or is converted to HL_F32
   * or HL_F64. The nodes read each array either as scalars or as vectors. */
  HL_OP_INPUT = 1, /* an element of array number `index` */
  HL_OP_VECTOR,    /* a row, a window or a pixel's channels, from array number `index` */
  HL_OP_CONSTANT,  /* `value`, which is compiled in */
  HL_OP_PARAMETER, /* `value`, which may change from call to call with no new compilation */

  HL_OP_ELEMENT, /* number `index` of a vector */
  HL_OP_JOIN,    /* the vector that holds the first `index` arguments, one after another */
  HL_OP_SUM,     /* these three reduce a vector of numbers */
  HL_OP_MAX,
  HL_OP_MIN,

  HL_OP_CAST,  /* to `dtype`, as NumPy's astype */
  HL_OP_WHERE, /* its first argument is HL_BOOL */

  /* These take numbers, and give HL_BOOL. */
  HL_OP_LESS,
  HL_OP_LESS_EQUAL,
  HL_OP_EQUAL,
  HL_OP_NOT_EQUAL,

  /* These take numbers. Integers wrap. */
  HL_OP_ADD,
  HL_OP_SUBTRACT,
  HL_OP_MULTIPLY,
  HL_OP_DIVIDE, /* of integers, rounded towards 0; by 0 it is 0 */
  HL_OP_FMOD,
  HL_OP_MINIMUM,
  HL_OP_MAXIMUM,
  HL_OP_NEGATIVE,
  HL_OP_ABSOLUTE,

  /* These take integers, and the first four HL_BOOL too. */
  HL_OP_BITWISE_AND,
  HL_OP_BITWISE_OR,
  HL_OP_BITWISE_XOR,
  HL_OP_INVERT,
  HL_OP_LEFT_SHIFT,
  HL_OP_RIGHT_SHIFT,

  /* The rest take floats. */
  HL_OP_COPYSIGN,
  HL_OP_FLOOR,
  HL_OP_CEIL,
  HL_OP_TRUNC,
  HL_OP_RINT,
  HL_OP_SQRT,
  HL_OP_POWER,
  HL_OP_ARCTAN2,
  HL_OP_HYPOT,
  HL_OP_CBRT,
  HL_OP_EXP,
  HL_OP_EXP2,
  HL_OP_EXPM1,
  HL_OP_LOG,
  HL_OP_LOG2,
  HL_OP_LOG10,
  HL_OP_LOG1P,
  HL_OP_SIN,
  HL_OP_COS,
  HL_OP_TAN,
  HL_OP_ARCSIN,
  HL_OP_ARCCOS,
  HL_OP_ARCTAN,
  HL_OP_SINH,
  HL_OP_COSH,
  HL_OP_TANH,
  HL_OP_ARCSINH,
  HL_OP_ARCCOSH,
  HL_OP_ARCTANH,
  HL_OP_ERF,
  HL_OP_ERFC
} hl_op;

/* The fields that an operation does not use are ignored. */
typedef struct hl_node {
  int32_t op;      /* hl_op */
  int32_t dtype;   /* hl_dtype */
  int32_t args[3]; /* the numbers of earlier nodes */
  int32_t index;
  union {
    double real;   /* for floats */
    int64_t whole; /* for integers and HL_BOOL */
  } value;
} hl_node;

/* A formula is plain data, which a call only reads. Its kernels are compiled at its first use on a
 * device, and are then cached. */
typedef struct hl_formula {
  size_t size;
  const hl_node* nodes;
  const int32_t* results; /* the numbers of nodes */
  const hl_array* arrays; /* further arrays, whose numbers follow those of the call's own */
  int32_t num_nodes;
  int32_t num_results; /* 0 for the last node alone */
  int32_t num_arrays;
} hl_formula;

HL_API void hl_formula_init(hl_formula* formula, size_t size);

/* Computes the formula at each index of the arrays, which broadcast. An array that is read as
 * vectors has them on its last axis, which does not broadcast, and a result that is a vector gains
 * such an axis. `outs` has an array for each result, in its dtype. They are on one device, and only
 * the first may overlap an input. A plan describes the first. */
HL_API int hl_map(const hl_array* inputs, int num_inputs, const hl_formula* formula,
                  const hl_array* outs, const hl_options* options);

typedef struct hl_stencil_options {
  size_t size;
  int32_t border;   /* hl_border */
  int32_t num_axes; /* 0 for all axes of an image that has one or two */
  double cval;
  int64_t length[HL_MAX_DIMS]; /* of the window, on each of those axes */
  int64_t origin[HL_MAX_DIMS];
  int32_t axes[HL_MAX_DIMS]; /* may count from the end */
} hl_stencil_options;

HL_API void hl_stencil_options_init(hl_stencil_options* stencil, size_t size);

/* Computes the formula at each pixel. Its array 0 is the window, as a vector of HL_F32 or HL_F64 in
 * the row-major order of `axes`. Each further array is one scalar or one vector, for all pixels.
 * `outs` is as in hl_map. */
HL_API int hl_stencil(const hl_array* image, const hl_formula* formula,
                      const hl_stencil_options* stencil, const hl_array* outs,
                      const hl_options* options);

/* ---- Distances ---- */

/* The metrics and parameters of scipy.spatial.distance.cdist; neg_inner_product, chisquare,
 * hellinger, kullback_leibler, haversine and nan_euclidean; or a formula. A parameter that is set
 * for a metric that does not take it is an error. Negative w or V is an error on the host, and
 * gives NaN on a GPU, where it is not read back. So does a 64-bit integer that float64 cannot hold,
 * unless the metric is hamming, cosine, jensenshannon, neg_inner_product or boolean. */
typedef struct hl_metric {
  size_t size;
  const char* name;  /* such as "canberra"; NULL for "euclidean" */
  double p;          /* minkowski's power, above 0 and up to infinity; 0 for 2 */
  const hl_array* w; /* d weights, for the metrics that hl_metric_parameters says take them */
  /* With NULL, these two come from all rows of the inputs, or for a search of the data alone. A
   * constant feature is left out of V. Finding VI waits for a GPU. */
  const hl_array* V;  /* seuclidean's d variances */
  const hl_array* VI; /* mahalanobis's d x d inverse covariance */
  /* Non-zero if the rows are HL_U8, with 8 features in each byte. For hamming and the boolean
   * metrics, without w. */
  int32_t packed;
  /* In place of all the above. Its arrays 0 and 1 are the two rows, as vectors, and each further
   * array is one scalar or one vector. It has one result, which is a scalar float. Its nodes are
   * HL_BOOL, HL_F32 or HL_F64, and both of those stand for the distances' dtype. */
  const hl_formula* formula;
} hl_metric;

HL_API void hl_metric_init(hl_metric* metric, size_t size);

/* The parameters that a metric takes, with spaces between them, such as "p w". The string lives as
 * long as the library. */
HL_API int hl_metric_parameters(const char* name, const char** parameters);

/* The d features lie on the last axis. `out` is HL_F32 if x and y are floats of at most 32 bits,
 * and otherwise HL_F64. hl_paired_distances broadcasts the other axes; hl_cdist takes n x d and
 * m x d, and gives n x m. hl_pdist gives the n (n - 1) / 2 distances above the diagonal, row by
 * row. hl_cdist, hl_pdist and hl_knn take any further leading axes as a batch, and broadcast them.
 */
HL_API int hl_paired_distances(const hl_array* x, const hl_array* y, const hl_metric* metric,
                               const hl_array* out, const hl_options* options);
HL_API int hl_cdist(const hl_array* x, const hl_array* y, const hl_metric* metric,
                    const hl_array* out, const hl_options* options);
HL_API int hl_pdist(const hl_array* x, const hl_metric* metric, const hl_array* out,
                    const hl_options* options);

/* For each of n queries, the k nearest rows of `data`, nearest first. Ties go to the lowest index,
 * and NaN comes last. The outputs are n x k, on one device and in separate ranges of memory, and
 * `indices` is HL_I64. A plan describes `distances`, and both may then be NULL. */
HL_API int hl_knn(const hl_array* queries, const hl_array* data, int64_t k, const hl_metric* metric,
                  const hl_array* distances, const hl_array* indices, const hl_options* options);

/* The same, but query i never finds row i, so k must be less than the number of rows. */
HL_API int hl_knn_exclude_self(const hl_array* queries, const hl_array* data, int64_t k,
                               const hl_metric* metric, const hl_array* distances,
                               const hl_array* indices, const hl_options* options);

/* For each of n queries, the rows whose distance is at most `radius`, once that is rounded to the
 * distances' dtype. Query i's are entries offsets[i] up to offsets[i + 1] of `distances` and
 * `indices`, in the order of hl_knn. `offsets` has n + 1 HL_I64, and is what a plan describes.
 * The other two outputs are 1-D, of length offsets[n]. Ask for them through options->make_out, or
 * else pass NULL for both to get only `offsets`, and call again. The call waits for its device. */
HL_API int hl_radius_neighbors(const hl_array* queries, const hl_array* data, double radius,
                               const hl_metric* metric, int exclude_self, const hl_array* offsets,
                               const hl_array* distances, const hl_array* indices,
                               const hl_options* options);

/* A copy of m x d rows and their metric, prepared for many searches on one device. */
typedef struct hl_index hl_index;

/* Waits until the index is ready, so any stream or thread may then use it. It is on
 * options->device, or with the data, or where searches are expected to be quickest. Its memory
 * counts against HOTLOOP_DEVICE_MEMORY. Host data that does not fit is streamed at each search. */
HL_API int hl_index_create(const hl_array* data, const hl_metric* metric, hl_index** index,
                           const hl_options* options);

/* Frees the index, as hl_free does with HL_ALL_STREAMS. NULL is allowed. */
HL_API int hl_index_free(hl_index* index);

/* Gives the index's own rows, which must not be changed, and the device that searches them. */
HL_API int hl_index_describe(const hl_index* index, hl_array* rows, hl_device* device);

/* As hl_knn and hl_radius_neighbors, for n x d queries on the host or on the index's device.
 * options->device is not used. */
HL_API int hl_index_knn(const hl_index* index, const hl_array* queries, int64_t k, int exclude_self,
                        const hl_array* distances, const hl_array* indices,
                        const hl_options* options);
HL_API int hl_index_radius_neighbors(const hl_index* index, const hl_array* queries, double radius,
                                     int exclude_self, const hl_array* offsets,
                                     const hl_array* distances, const hl_array* indices,
                                     const hl_options* options);

/* ---- Gradients ---- */

/* Each gives the gradient of a loss with respect to one input of the operation of its name: the
 * first if `of` is 0, and the second if it is 1. `upstream` is the loss's gradient with respect to
 * that operation's result, and has its shape. `out` has the input's shape. */

/* The filters' gradients take no missing values but propagated NaN, and `out` may have any dtype
 * but HL_BOOL. For these two it is by default HL_F32 if that holds the image and `upstream`, and
 * otherwise HL_F64. */
HL_API int hl_correlate_gradient(const hl_array* image, const hl_array* weights,
                                 const hl_filter_options* filter, const hl_array* upstream, int of,
                                 const hl_array* out, const hl_options* options);
HL_API int hl_convolve_gradient(const hl_array* image, const hl_array* weights,
                                const hl_filter_options* filter, const hl_array* upstream, int of,
                                const hl_array* out, const hl_options* options);

/* With respect to the image. `out` has by default the dtype that filtering `upstream` would give.
 */
HL_API int hl_gaussian_filter_gradient(const hl_array* upstream,
                                       const hl_gaussian_options* gaussian, const hl_array* out,
                                       const hl_options* options);
HL_API int hl_uniform_filter_gradient(const hl_array* upstream, const hl_uniform_options* uniform,
                                      const hl_array* out, const hl_options* options);

/* For every metric but hamming and the boolean ones. seuclidean needs V, and mahalanobis VI. `of`
 * is 2 for w, V or VI, or the number of any of a formula's arrays. `distances` and `indices` are
 * the operation's results, though `indices` may be HL_I32, and `out` has the dtype of `distances`.
 * At a kink the gradient is 0, and a distance whose upstream is 0 adds nothing, even if it is NaN.
 * hl_pdist_gradient and hl_knn_gradient lack those that come from an expression graph, which
 * docs/c.md lists. */
HL_API int hl_paired_distances_gradient(const hl_array* x, const hl_array* y,
                                        const hl_metric* metric, const hl_array* distances,
                                        const hl_array* upstream, int of, const hl_array* out,
                                        const hl_options* options);
HL_API int hl_cdist_gradient(const hl_array* x, const hl_array* y, const hl_metric* metric,
                             const hl_array* distances, const hl_array* upstream, int of,
                             const hl_array* out, const hl_options* options);
HL_API int hl_pdist_gradient(const hl_array* x, const hl_metric* metric, const hl_array* distances,
                             const hl_array* upstream, const hl_array* out,
                             const hl_options* options);
HL_API int hl_knn_gradient(const hl_array* queries, const hl_array* data, const hl_metric* metric,
                           const hl_array* distances, const hl_array* indices,
                           const hl_array* upstream, int of, const hl_array* out,
                           const hl_options* options);

/* `of` is the number of any of the formula's arrays, and `upstreams` has an array for each result.
 * `out` is HL_F64 if that array is, and otherwise HL_F32. */
HL_API int hl_map_gradient(const hl_array* inputs, int num_inputs, const hl_formula* formula,
                           const hl_array* upstreams, int of, const hl_array* out,
                           const hl_options* options);

/* The same for hl_stencil, whose array 0 is the image. `out` is in the dtype of the window. */
HL_API int hl_stencil_gradient(const hl_array* image, const hl_formula* formula,
                               const hl_stencil_options* stencil, const hl_array* upstreams, int of,
                               const hl_array* out, const hl_options* options);

/* ---- Arithmetic ---- */

/* These broadcast and promote as NumPy does, and `out` has the promoted dtype. Integers wrap unless
 * `saturate` is non-zero. Two HL_BOOL arrays add as "or", multiply as "and", and do not subtract.
 */
HL_API int hl_add(const hl_array* a, const hl_array* b, int saturate, const hl_array* out,
                  const hl_options* options);
HL_API int hl_subtract(const hl_array* a, const hl_array* b, int saturate, const hl_array* out,
                       const hl_options* options);
HL_API int hl_multiply(const hl_array* a, const hl_array* b, int saturate, const hl_array* out,
                       const hl_options* options);
HL_API int hl_absdiff(const hl_array* a, const hl_array* b, int saturate, const hl_array* out,
                      const hl_options* options);

/* True division, in which two integers give HL_F64. */
HL_API int hl_divide(const hl_array* a, const hl_array* b, const hl_array* out,
                     const hl_options* options);

/* NaN on either side gives NaN. */
HL_API int hl_minimum(const hl_array* a, const hl_array* b, const hl_array* out,
                      const hl_options* options);
HL_API int hl_maximum(const hl_array* a, const hl_array* b, const hl_array* out,
                      const hl_options* options);

/* a * weight_a + b * weight_b + offset, in float32 if that holds all three dtypes, and otherwise in
 * float64. `out` may have any dtype but HL_BOOL; integers round half to even and saturate. */
HL_API int hl_weighted_sum(const hl_array* a, const hl_array* b, double weight_a, double weight_b,
                           double offset, const hl_array* out, const hl_options* options);

/* hl_add on n host integers. `device` is as in hl_options. */
HL_API int hl_add_i32(const int32_t* a, const int32_t* b, int32_t* out, int64_t n,
                      const char* device);

typedef enum hl_alpha {
  HL_ALPHA_ADD = 0,    /* alpha is added like any channel */
  HL_ALPHA_OPAQUE = 1, /* the result is opaque */
  HL_ALPHA_FIRST = 2   /* the result has a's alpha */
} hl_alpha;

/* An image is H x W or H x W x C, of HL_U8, HL_U16, or HL_F32 in [0, 1]. C is 1 to 4, and the last
 * of 2 or 4 channels is alpha. Images that differ in channels or dtype are widened. Results round
 * half to even and saturate. */

/* The sum of two images of one size. */
HL_API int hl_image_add(const hl_array* a, const hl_array* b, int alpha, const hl_array* out,
                        const hl_options* options);

/* (1 - t) a + t b in every channel, for two images of one size. */
HL_API int hl_image_blend(const hl_array* a, const hl_array* b, double t, const hl_array* out,
                          const hl_options* options);

/* `top` over `bottom`, with straight alpha, and with top's first pixel at (row, column). `out` has
 * bottom's size, and what lies outside it is dropped. */
HL_API int hl_image_composite(const hl_array* top, const hl_array* bottom, int64_t row,
                              int64_t column, const hl_array* out, const hl_options* options);

#ifdef __cplusplus
}
#endif

#endif /* HOTLOOP_HOTLOOP_H_ */
