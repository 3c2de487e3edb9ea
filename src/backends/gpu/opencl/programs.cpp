#include "backends/gpu/opencl/programs.hpp"

#include <sstream>
#include <string_view>

#include "backends/gpu/grid.hpp"
#include "backends/gpu/opencl/device.hpp"
#include "core/disk_cache.hpp"
#include "core/error.hpp"
#include "formulas/filter/networks/built_in.hpp"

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

std::string source_of(std::string_view name) {
  if (name.starts_with(kNetworkFile))
    return text_of_network(std::stoi(std::string(name.substr(kNetworkFile.size()))));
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

// What a binary depends on, besides its source and options. It is empty for PoCL, which has a cache
// of its own and would compile a program again to give its binary.
std::string compiler_of(cl_device_id device) {
  std::string all;
  for (const cl_device_info name : {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION})
    all += query_text(driver().clGetDeviceInfo, device, name) + '\n';
  return all.find("pocl") != std::string::npos || all.find("PoCL") != std::string::npos ? "" : all;
}

// Empty if the driver gives none, or if the program's context has other devices too.
std::string binary_of(cl_program program) {
  const auto ask = driver().clGetProgramInfo;
  std::size_t size = 0;
  if (ask(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) != CL_SUCCESS) return "";
  std::string binary(size, '\0');
  char* bytes = binary.data();
  return ask(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr) == CL_SUCCESS ? binary
                                                                                        : "";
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
      compiler_(compiler_of(device)),
      common_defines_(constants(is_gpu, is_unrolled)) {}

std::shared_ptr<Kernel> Programs::kernel(cl_context context, const KernelSpec& spec) {
  // A kernel keeps its program, and that its context.
  const auto kernel_of = [&](const Owned<cl_program>& program) {
    return std::make_shared<Kernel>(
        create("create a kernel", driver().clCreateKernel, program.get(), spec.name));
  };
  const std::lock_guard lock(mutex_);
  if (spec.generate) {
    std::string key = spec.key + spec.defines;
    add_to_key(key, reinterpret_cast<std::uintptr_t>(context), spec.real);
    return generated_.find(key, [&] { return kernel_of(build(context, spec)); });
  }
  Program& program = programs_[{context, spec.files, spec.real, spec.defines}];
  if (!program.handle) program.handle = build(context, spec);
  std::shared_ptr<Kernel>& kernel = program.kernels[spec.name];
  if (!kernel) kernel = kernel_of(program.handle);
  return kernel;
}

Owned<cl_program> Programs::build(cl_context context, const KernelSpec& spec) const {
  std::string source;
  append_source("backends/gpu/opencl/dialect.cl", source);
  std::istringstream files(spec.files);
  for (std::string path; files >> path;) {
    if (path == kGeneratedFile) {
      source += spec.generate();
    } else {
      append_source(path, source);
    }
  }
  const std::string options =
      join(common_defines_, quirks(is_nvidia_, spec), " -DREAL=", type_name(spec.real),
           " -DREAL_DTYPE=", static_cast<int>(spec.real), " -DREAL_BYTES=", size_of(spec.real), " ",
           spec.defines);
  if (compiler_.empty()) return compile(context, source, options, spec);
  const std::string key = join(compiler_, options, '\n', source);
  if (const std::optional<std::string> binary = read_cached(key)) {
    if (Owned<cl_program> program = load(context, *binary, options)) return program;
  }
  Owned<cl_program> program = compile(context, source, options, spec);
  if (const std::string binary = binary_of(program.get()); !binary.empty())
    write_cached(key, binary);
  return program;
}

Owned<cl_program> Programs::compile(cl_context context, const std::string& source,
                                    const std::string& options, const KernelSpec& spec) const {
  const char* text = source.c_str();
  Owned<cl_program> program;
  const auto attempt = [&] {
    program =
        create("create a program", driver().clCreateProgramWithSource, context, 1, &text, nullptr);
    return driver().clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr, nullptr);
  };
  cl_int status = attempt();
  // At Ctrl-C, a compiler that is built on LLVM deletes the files that it is working on.
  if (status == CL_BUILD_PROGRAM_FAILURE) status = attempt();
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail(HL_ERROR_DEVICE, "OpenCL could not compile ", spec.files, ":\n",
         query_text(driver().clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG));
  }
  check(status, "build a program");
  return program;
}

// Null if the driver refuses the binary.
Owned<cl_program> Programs::load(cl_context context, const std::string& binary,
                                 const std::string& options) const {
  const std::size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(
      driver().clCreateProgramWithBinary(context, 1, &device_, &size, &bytes, nullptr, nullptr));
  const bool is_built =
      program && driver().clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr,
                                         nullptr) == CL_SUCCESS;
  return is_built ? std::move(program) : nullptr;
}

}  // namespace hl::opencl
