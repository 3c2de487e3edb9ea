#include "backends/gpu/opencl/expr/source.hpp"

#include "core/error.hpp"

namespace hl::opencl {
namespace {

using namespace expr;

// Each operation is rounded by itself, as in NumPy.
constexpr const char* kStart = "#pragma OPENCL FP_CONTRACT OFF\n";
constexpr const char* kEnd = "#pragma OPENCL FP_CONTRACT ON\n";

std::string type_of(hl_dtype dtype) {
  if (is_float(dtype)) return dtype == HL_F32 ? "float" : "double";
  return join(kind_of(dtype) == 'u' ? "u" : "", size_of(dtype) == 8 ? "long" : "int");
}

std::string unsigned_like(hl_dtype dtype) { return size_of(dtype) == 8 ? "ulong" : "uint"; }

// The type that holds `bytes` in words of `dtype`.
std::string pack_of(hl_dtype dtype, i64 bytes) {
  if (bytes < 4) return bytes == 1 ? "uchar" : "ushort";
  return bytes > size_of(dtype) ? join(type_of(dtype), bytes / size_of(dtype)) : type_of(dtype);
}

const char* symbol_of(int op) {
  switch (op) {
    // clang-format off
    case HL_OP_LESS: return "<";
    case HL_OP_LESS_EQUAL: return "<=";
    case HL_OP_EQUAL: return "==";
    case HL_OP_NOT_EQUAL: return "!=";
    case HL_OP_ADD: return "+";
    case HL_OP_SUBTRACT: return "-";
    case HL_OP_MULTIPLY: return "*";
    case HL_OP_DIVIDE: return "/";
    case HL_OP_FMOD: return "%";
    case HL_OP_BITWISE_AND: return "&";
    case HL_OP_BITWISE_OR: return "|";
    case HL_OP_BITWISE_XOR: return "^";
    case HL_OP_LEFT_SHIFT: return "<<";
    case HL_OP_RIGHT_SHIFT: return ">>";
    // clang-format on
    default:
      return nullptr;
  }
}

const char* built_in_for(int op) {
  switch (op) {
    // clang-format off
    case HL_OP_ABSOLUTE: return "fabs";
    case HL_OP_COPYSIGN: return "copysign";
    case HL_OP_FLOOR: return "floor";
    case HL_OP_CEIL: return "ceil";
    case HL_OP_TRUNC: return "trunc";
    case HL_OP_RINT: return "rint";
    case HL_OP_SQRT: return "sqrt";
    case kMultiplyAdd: return "fma";
    case kRoughReciprocal: return "reciprocal";
    // clang-format on
    default:
      return function_name(op);
  }
}

class SourcePrinter final : public gpu::Printer {
 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    text += join("  ", parts..., '\n');
  }

  // A signed integer's overflow is undefined, so it wraps as an unsigned one.
  static std::string on_integers(const Node& node, const std::string& a, const std::string& b) {
    const std::string bits = join('(', unsigned_like(node.dtype), ')');
    switch (node.op) {
      case HL_OP_ADD:
      case HL_OP_SUBTRACT:
      case HL_OP_MULTIPLY:
      case HL_OP_LEFT_SHIFT:
        return join(bits, a, ' ', symbol_of(node.op), ' ', bits, b);
      case HL_OP_NEGATIVE:
        return join("0 - ", bits, a);
      case HL_OP_ABSOLUTE:
        return join(a, " < 0 ? 0 - ", bits, a, " : ", bits, a);
      case HL_OP_MINIMUM:
      case HL_OP_MAXIMUM:
        return join(node.op == HL_OP_MINIMUM ? "min(" : "max(", a, ", ", b, ')');
      case HL_OP_INVERT:
        return join(node.dtype == HL_BOOL ? '!' : '~', a);
      default:
        return join(a, ' ', symbol_of(node.op), ' ', b);
    }
  }

  static std::string on_floats(const Node& node, const std::string& a, const std::string& b) {
    if (node.op == HL_OP_NEGATIVE) return join('-', a);
    if (node.op == HL_OP_MINIMUM || node.op == HL_OP_MAXIMUM)
      return join('(', a, node.op == HL_OP_MINIMUM ? " < " : " > ", b, ") | (", a, " != ", a,
                  ") ? ", a, " : ", b);
    const char* function = built_in_for(node.op);
    if (function == nullptr) return join(a, ' ', symbol_of(node.op), ' ', b);
    std::string call = function;
    for (const int argument : node.arguments())
      call += join(call == function ? "(" : ", ", name_of(argument));
    return call + ')';
  }

  static std::string constant(const Node& node) {
    if (node.dtype == HL_F32)
      return join("as_float(",
                  same_bits<std::uint32_t>(static_cast<float>(same_bits<double>(node.bits))), "U)");
    const auto bits = static_cast<std::uint64_t>(node.bits);
    return node.dtype == HL_F64 ? join("as_double(", bits, "UL)")
                                : join('(', type_of(node.dtype), ')', bits, "UL");
  }

  // It may print statements that the expression needs.
  std::string expression(int id, const Node& node) {
    const std::string a = name_of(node.args[0]);
    const std::string b = name_of(node.args[1]);
    const std::string type = type_of(node.dtype);
    switch (node.op) {
      case HL_OP_CONSTANT:
        return constant(node);
      case HL_OP_WHERE:
        return join(a, " ? ", b, " : ", name_of(node.args[2]));
      case HL_OP_CAST:
        return is_float(graph[node.args[0]].dtype) && !is_float(node.dtype)
                   ? join("convert_", type, "_sat(", a, ')')
                   : join('(', type, ')', a);
      case kReinterpret:
        return join("as_", type, '(', a, ')');
      case kFromHalf:
        line("const ushort h", id, " = ", a, ';');
        return join("vload_half(0, (const half*)&h", id, ')');
      case kToHalf:
        line("ushort h", id, ';');
        line("vstore_half_rte(", a, ", 0, (half*)&h", id, ");");
        return join('h', id);
      case kThread:
        return "THREAD_NUMBER(first_group)";
      case kWord:
        return join("words.of[", node.index, ']');
      case kLane:
        return graph[node.args[0]].bits > size_of(node.dtype) ? join(a, ".s", node.index) : a;
      case kExchange:
        line("sync_group();");
        line("exchanged[ITEM] = ", a, ';');
        line("sync_group();");
        return join("exchanged[ITEM ^ ", b, ']');
      default:
        return is_float(node.dtype) ? on_floats(node, a, b) : on_integers(node, a, b);
    }
  }

  void print(int id, const Node& node) override {
    if (node.op == kLoad) {
      const std::string pack = pack_of(node.dtype, node.bits);
      return line("const ", pack, ' ', name_of(id), " = *(const global ", pack, "*)(a", node.index,
                  " + ", name_of(node.args[0]), ");");
    }
    const std::string value = expression(id, node);
    line("const ", type_of(node.dtype), ' ', name_of(id), " = ", value, ';');
  }

  void print_variable(const std::string& name, hl_dtype dtype, const std::string& value) override {
    line(type_of(dtype), ' ', name, " = ", value, ';');
  }
  void print_move(const std::string& to, hl_dtype /*dtype*/, const std::string& from) override {
    line(to, " = ", from, ';');
  }
  void print_loop_start(int /*loop*/) override { line("for (;;) {"); }
  void print_exit_unless(int /*loop*/, const std::string& condition) override {
    line("if (!", condition, ") break;");
  }
  void print_loop_end(int /*loop*/) override { line('}'); }

  void print_store(int array, Value offset, i64 bytes, std::span<const Value> words,
                   Value guard) override {
    const std::string pack = pack_of(words[0].dtype(), bytes);
    std::string list;
    for (const Value word : words) list += join(list.empty() ? "" : ", ", name_of(word.id));
    line("if (", name_of(guard.id), ") *(global ", pack, "*)(a", array, " + ", name_of(offset.id),
         ") = (", pack, ")(", list, ");");
  }

  [[nodiscard]] std::string operand(char role, int number) const override {
    return join(role, '[', number, ']');
  }
};

}  // namespace

std::string source_of(const gpu::GeneratedLaunch& launch) {
  SourcePrinter printer;
  launch.write(printer);
  std::string arrays;
  for (std::size_t array = 0; array < launch.arrays.size(); ++array)
    arrays += join("global char* a", array, ", ");
  const std::vector<Node>& nodes = printer.graph.nodes();
  const auto exchange = std::ranges::find(nodes, kExchange, &Node::op);
  return join(kStart, "typedef struct { ulong of[", launch.words.size(), "]; } Words;\n",
              "kernel __attribute__((reqd_work_group_size(", gpu::kGeneratedThreads, ", 1, 1)))\n",
              "void enter(i64 first_group, ", arrays, "Words words) {\n",
              exchange == nodes.end() ? ""
                                      : join("  local ", type_of(exchange->dtype), " exchanged[",
                                             gpu::kGeneratedThreads, "];\n"),
              printer.text, exchange == nodes.end() ? "" : "  HL_END_OF_GROUP\n", "}\n");
}

std::string source_of(const TiledMetric& metric, bool selects) {
  SourcePrinter step, finish;
  gpu::write_step(metric, step);
  gpu::write_finish(metric, finish);
  return join(
      kStart, "#define user_traits() ", gpu::traits_of(metric, selects), '\n',
      "HL_FUNCTION void user_step(real* s, const real* x, const real* y, const global real* p) {\n"
      "  const global char* a0 = (const global char*)p;\n"
      "  real* t = s;\n",
      step.text,
      "}\n"
      "HL_FUNCTION real user_finish(const real* s, const global real* x, const global real* y,\n"
      "                             const global real* p) {\n"
      "  const global char *a0 = (const global char*)p, *a1 = (const global char*)x, *a2 = (const "
      "global char*)y;\n"
      "  real t[1];\n",
      finish.text, "  return t[0];\n}\n", kEnd);
}

}  // namespace hl::opencl
