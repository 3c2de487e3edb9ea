#include "backends/gpu/cuda/expr/ptx_printer.hpp"

#include "backends/gpu/cuda/expr/ptx.hpp"

namespace hl::cuda {
namespace {

using namespace expr;

// A longer function of the library is called, and not copied to each use.
constexpr i64 kMostInlinedStatements = 48;

std::string type_of(hl_dtype dtype) {
  if (dtype == HL_BOOL) return ".pred";
  return join('.', kind_of(dtype) == 'i' ? 's' : kind_of(dtype), 8 * size_of(dtype));
}

std::string bits_of(hl_dtype dtype) {
  return dtype == HL_BOOL ? ".pred" : join(".b", 8 * size_of(dtype));
}

// The type and the operand of a load or a store.
std::pair<std::string, std::string> access_to(std::span<const std::string> words, i64 bytes) {
  const std::string type = join(".u", 8 * bytes / std::ssize(words));
  if (words.size() == 1) return {type, words[0]};
  std::string list;
  for (const std::string& word : words) list += join(list.empty() ? "{" : ", ", word);
  return {join(".v", words.size(), type), list + '}'};
}

std::string conversion(hl_dtype to, hl_dtype from) {
  if (is_float(to) == is_float(from) && size_of(to) == size_of(from)) return "mov" + bits_of(to);
  const char* rounding = is_float(to)     ? (to == HL_F64 && from == HL_F32 ? "" : ".rn")
                         : is_float(from) ? ".rzi"
                                          : "";
  return join("cvt", rounding, type_of(to), type_of(from));
}

// For a node that is one instruction on its arguments. An explicit rounding keeps the compiler from
// fusing a product with a sum.
std::string instruction_for(const Node& node, hl_dtype argument) {
  const std::string type = type_of(argument);
  const std::string bits = bits_of(node.dtype);
  const std::string rounded = is_float(argument) ? ".rn" + type : type;
  const std::string with_sign = is_float(argument) ? type : join(".s", 8 * size_of(argument));
  switch (node.op) {
    // clang-format off
    case HL_OP_CAST: return conversion(node.dtype, argument);
    case HL_OP_LESS: return "setp.lt" + type;
    case HL_OP_LESS_EQUAL: return "setp.le" + type;
    case HL_OP_EQUAL: return "setp.eq" + type;
    case HL_OP_NOT_EQUAL: return (is_float(argument) ? "setp.neu" : "setp.ne") + type;
    case HL_OP_ADD: return "add" + rounded;
    case HL_OP_SUBTRACT: return "sub" + rounded;
    case HL_OP_MULTIPLY: return (is_float(argument) ? "mul" : "mul.lo") + rounded;
    case HL_OP_DIVIDE: return "div" + rounded;
    case HL_OP_FMOD: return "rem" + type;
    case HL_OP_MINIMUM: return "min" + type;
    case HL_OP_MAXIMUM: return "max" + type;
    case HL_OP_NEGATIVE: return "neg" + with_sign;
    case HL_OP_ABSOLUTE: return "abs" + with_sign;
    case HL_OP_BITWISE_AND: return "and" + bits;
    case HL_OP_BITWISE_OR: return "or" + bits;
    case HL_OP_BITWISE_XOR: return "xor" + bits;
    case HL_OP_INVERT: return "not" + bits;
    case HL_OP_FLOOR: return "cvt.rmi" + type + type;
    case HL_OP_CEIL: return "cvt.rpi" + type + type;
    case HL_OP_TRUNC: return "cvt.rzi" + type + type;
    case HL_OP_RINT: return "cvt.rni" + type + type;
    case HL_OP_SQRT: return "sqrt" + rounded;
    case kReinterpret: return "mov" + bits;
    case kRoughReciprocal: return "rcp.approx.ftz.f32";
    case kMultiplyAdd: return "fma" + rounded;
    // clang-format on
    default:
      fail(HL_ERROR_INTERNAL, "no PTX for op ", node.op);
  }
}

std::uint64_t literal_of(const Node& node) {
  if (node.dtype == HL_F32)
    return same_bits<std::uint32_t>(static_cast<float>(same_bits<double>(node.bits)));
  return size_of(node.dtype) == 8 ? static_cast<std::uint64_t>(node.bits)
                                  : static_cast<std::uint32_t>(node.bits);
}

// The statements of an entry, in a block that ends where the entry would return.
std::string block_of(std::string_view entry) {
  constexpr std::string_view kReturn = "ret;";
  std::string block(entry.substr(entry.find('{')));
  for (std::size_t at = block.find(kReturn); at != std::string::npos; at = block.find(kReturn, at))
    block.replace(at, kReturn.size(), "bra hl_end;");
  return block + "hl_end:\n";
}

}  // namespace

void PtxPrinter::print(int id, const Node& node) {
  if (node.op == kLoad) return print_load(id, node);
  const std::string to = name_of(id);
  const std::string a = name_of(node.args[0]);
  const std::string b = name_of(node.args[1]);
  const std::string bits = bits_of(node.dtype);
  line(".reg ", bits, ' ', to, ';');
  if (is_float(node.dtype) && function_name(node.op) != nullptr)
    return print_library_call(to, node);
  if (is_float(node.dtype) && (node.op == HL_OP_MINIMUM || node.op == HL_OP_MAXIMUM))
    return print_extreme(to, node);
  // (~x & mask) | b is one instruction, but the assembler makes two if both have constants.
  const Node& masked = graph[node.op == HL_OP_BITWISE_OR ? node.args[0] : id];
  if (node.op == HL_OP_BITWISE_OR && bits == ".b32" && masked.op == HL_OP_BITWISE_AND &&
      graph[masked.args[0]].op == HL_OP_INVERT) {
    return line("lop3.b32 ", to, ", ", name_of(graph[masked.args[0]].args[0]), ", ",
                name_of(masked.args[1]), ", ", b, ", 0xae;");
  }
  switch (node.op) {
    case HL_OP_CONSTANT:
      return line("mov", bits, ' ', to, ", ", literal_of(node), ';');
    case HL_OP_WHERE:
      return line("selp", bits, ' ', to, ", ", b, ", ", name_of(node.args[2]), ", ", a, ';');
    case HL_OP_COPYSIGN:
      return line("copysign", type_of(node.dtype), ' ', to, ", ", b, ", ", a, ';');
    case HL_OP_LEFT_SHIFT:
    case HL_OP_RIGHT_SHIFT:
      return line("{ .reg .b32 by; cvt.u32.u", 8 * size_of(node.dtype), " by, ", b, "; ",
                  node.op == HL_OP_LEFT_SHIFT ? "shl" + bits : "shr" + type_of(node.dtype), ' ', to,
                  ", ", a, ", by; }");
    case kFromHalf:
      return line("{ .reg .b16 half; cvt.u16.u32 half, ", a, "; cvt.f32.f16 ", to, ", half; }");
    case kToHalf:
      return line("{ .reg .b16 half; cvt.rn.f16.f32 half, ", a, "; cvt.u32.u16 ", to, ", half; }");
    case kThread:
      return line("mov.b64 ", to, ", thread;");
    case kWord:
      return line("ld.param.u64 ", to, ", [words + ", 8 * node.index, "];");
    case kLane:
      return line("mov", bits, ' ', to, ", ", a, '_', node.index, ';');
    case kExchange:
      return print_exchange(to, node);
    default:
      text += join(instruction_for(node, graph[node.args[0]].dtype), ' ', to);
      for (const int argument : node.arguments()) text += join(", ", name_of(argument));
      return line(';');
  }
}

void PtxPrinter::print_load(int id, const Node& node) {
  std::vector<std::string> words;
  for (i64 k = 0; k < ceil_div(node.bits, size_of(node.dtype)); ++k)
    line(".reg ", bits_of(node.dtype), ' ', words.emplace_back(join(name_of(id), '_', k)), ';');
  const auto [type, to] = access_to(words, node.bits);
  line("{ .reg .b64 from; add.s64 from, a", node.index, ", ", name_of(node.args[0]), "; ld.global",
       are_constant_ ? ".nc" : "", type, ' ', to, ", [from]; }");
}

void PtxPrinter::print_store(int array, Value offset, i64 bytes, std::span<const Value> words,
                             Value guard) {
  std::vector<std::string> names;
  for (const Value word : words) names.push_back(name_of(word.id));
  const auto [type, from] = access_to(names, bytes);
  line("{ .reg .b64 to; add.s64 to, a", array, ", ", name_of(offset.id), "; @", name_of(guard.id),
       " st.global", type, " [to], ", from, "; }");
}

void PtxPrinter::print_library_call(const std::string& to, const Node& node) {
  const std::string type = type_of(node.dtype);
  const std::string name = join("library_", function_name(node.op), '_', type.substr(1));
  const std::string block = block_of(template_entry(name));
  const std::string a = name_of(node.args[0]);
  const std::string b = name_of(node.arguments().back());
  if (std::ranges::count(block, ';') <= kMostInlinedStatements) {
    return line("{ .reg ", type, " hl_a, hl_b, hl_r; mov", type, " hl_a, ", a, "; mov", type,
                " hl_b, ", b, ";\n", block, "mov", type, ' ', to, ", hl_r; }");
  }
  functions_[name] = join(".func (.reg ", type, " hl_r) ", name, "(.reg ", type, " hl_a, .reg ",
                          type, " hl_b) {\n", block, "ret;\n}\n");
  line("call (", to, "), ", name, ", (", a, ", ", b, ");");
}

// A plain minimum or maximum would pass over NaN.
void PtxPrinter::print_extreme(const std::string& to, const Node& node) {
  const char* extreme = node.op == HL_OP_MINIMUM ? "min" : "max";
  const std::string type = type_of(node.dtype);
  const std::string operands = join(name_of(node.args[0]), ", ", name_of(node.args[1]), ';');
  if (node.dtype == HL_F32 && generation_ >= 8)
    return line(extreme, ".NaN.f32 ", to, ", ", operands);
  line("{ .reg .pred has_nan; setp.nan", type, " has_nan, ", operands, ' ', extreme, type, ' ', to,
       ", ", operands, " @has_nan add", type, ' ', to, ", ", operands, " }");
}

void PtxPrinter::print_exchange(const std::string& to, const Node& node) {
  const auto shuffle = [&](const std::string& into, const std::string& from) {
    return join("shfl.sync.bfly.b32 ", into, ", ", from, ", ", name_of(node.args[1]), ", 31, -1; ");
  };
  const std::string own = name_of(node.args[0]);
  if (node.dtype == HL_F32) return line(shuffle(to, own));
  line("{ .reg .b32 low, high; mov.b64 {low, high}, ", own, "; ", shuffle("low", "low"),
       shuffle("high", "high"), "mov.b64 ", to, ", {low, high}; }");
}

void PtxPrinter::print_variable(const std::string& name, hl_dtype dtype, const std::string& value) {
  line(".reg ", bits_of(dtype), ' ', name, ';');
  print_move(name, dtype, value);
}

void PtxPrinter::print_move(const std::string& to, hl_dtype dtype, const std::string& from) {
  line("mov", bits_of(dtype), ' ', to, ", ", from, ';');
}

void PtxPrinter::print_loop_start(int loop) { line("loop", loop, ": {"); }
void PtxPrinter::print_exit_unless(int loop, const std::string& condition) {
  line("@!", condition, " bra done", loop, ';');
}
void PtxPrinter::print_loop_end(int loop) { line("bra loop", loop, "; }\ndone", loop, ':'); }

std::string PtxPrinter::operand(char role, int number) const {
  return join('#', role, number, '#');
}

}  // namespace hl::cuda
