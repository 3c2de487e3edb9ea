#include "backends/gpu/opencl/programs.hpp"

#include <sstream>
#include <string_view>

#include "backends/gpu/grid.hpp"
#include "core/error.hpp"

namespace hl::opencl {
namespace {

struct Source {
  std::string_view name;
  const char* text;
};

// Written by cmake/Embed.cmake.
constexpr Source kSources[] = {
#include "opencl_sources.inc"
};

const char* source_of(std::string_view name) {
  for (const Source& source : kSources) {
    if (source.name == name) return source.text;
  }
  fail(HL_ERROR_INTERNAL, "no embedded source ", name);
}

// Appends a file's text, with the files that it includes in their places.
void append_source(std::string_view path, std::string& program) {
  constexpr std::string_view kInclude = "#include \"";
  std::istringstream text(source_of(path));
  const auto mark_line = [&](int number) {
    program += join("#line ", number, " \"", path, "\"\n");
  };
  mark_line(1);
  int number = 1;
  for (std::string line; std::getline(text, line); ++number) {
    if (line.starts_with(kInclude)) {
      append_source(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()), program);
      mark_line(number + 1);
    } else {
      program.append(line).push_back('\n');
    }
  }
}

std::string type_name(hl_dtype dtype) {
  const i64 size = size_of(dtype);
  if (is_float(dtype)) return size == 4 ? "float" : "double";
  const char* name = size == 1 ? "char" : size == 2 ? "short" : size == 4 ? "int" : "long";
  return join(kind_of(dtype) == 'u' ? "u" : "", name);
}

std::string constants(bool is_gpu, bool is_unrolled) {
  std::string defines = join("-cl-std=CL1.2 -w -DPACK_BYTES=", kPackBytes);
  // PoCL takes half a minute to compile a kernel that is unrolled for a GPU.
  defines += join(" -DHL_COMPACT=", int{!is_unrolled}, " -DHL_IS_GPU=", int{is_gpu});
#define HL_DEFINE(name) defines += join(" -D" #name "=", static_cast<int>(name));
#define HL_DEFINE_DTYPE(code, type, name, kind) \
  defines += join(" -D" #code "=", static_cast<int>(code));
  HL_DTYPES(HL_DEFINE_DTYPE)
  HL_DEFINE(HL_BORDER_REFLECT)
  HL_DEFINE(HL_BORDER_CONSTANT)
  HL_DEFINE(HL_BORDER_NEAREST)
  HL_DEFINE(HL_BORDER_WRAP)
  HL_DEFINE(HL_ALPHA_OPAQUE)
#undef HL_DEFINE_DTYPE
#undef HL_DEFINE
  return defines;
}

bool is_nvidia(cl_device_id device) {
  constexpr cl_uint kNvidia = 0x10de;
  return query<cl_uint>(driver().clGetDeviceInfo, device, CL_DEVICE_VENDOR_ID) == kNvidia;
}

// Every vendor's quirk is turned on here.
std::string quirks(bool is_nvidia, const KernelSpec& spec) {
  if (!is_nvidia) return "";
  return " -DIS_NVIDIA" + (spec.registers > 0 ? join(" -cl-nv-maxrregcount=", spec.registers) : "");
}

}  // namespace

Programs::Programs(cl_device_id device, bool is_gpu, bool is_unrolled)
    : device_(device),
      is_nvidia_(is_nvidia(device)),
      common_defines_(constants(is_gpu, is_unrolled)) {}

Kernel& Programs::kernel(cl_context context, const KernelSpec& spec) {
  const std::lock_guard lock(mutex_);
  Program& program = programs_[{context, spec.files, spec.real, spec.defines}];
  if (!program.handle) program.handle = build(context, spec);
  Kernel& kernel = program.kernels[spec.name];
  if (!kernel.handle) {
    kernel.handle =
        create("create a kernel", driver().clCreateKernel, program.handle.get(), spec.name);
  }
  return kernel;
}

Owned<cl_program> Programs::build(cl_context context, const KernelSpec& spec) const {
  std::string source;
  append_source("backends/gpu/opencl/dialect.cl", source);
  std::istringstream files(spec.files);
  for (std::string path; files >> path;) append_source(path, source);
  const char* text = source.c_str();
  Owned<cl_program> program =
      create("create a program", driver().clCreateProgramWithSource, context, 1, &text, nullptr);

  const std::string options =
      join(common_defines_, quirks(is_nvidia_, spec), " -DREAL=", type_name(spec.real),
           " -DREAL_DTYPE=", static_cast<int>(spec.real), " -DREAL_BYTES=", size_of(spec.real), " ",
           spec.defines);
  const cl_int status =
      driver().clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail(HL_ERROR_DEVICE, "OpenCL could not compile ", spec.files, ":\n",
         query_text(driver().clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG));
  }
  check(status, "build a program");
  return program;
}

}  // namespace hl::opencl
