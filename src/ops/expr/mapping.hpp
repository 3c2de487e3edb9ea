// What hl_map and hl_stencil share: a formula that runs once at each index of a shape.
#pragma once

#include "backends/plans/expr.hpp"
#include "core/box.hpp"
#include "ops/expr/given.hpp"

namespace hl {

// A formula whose vectors have known lengths.
struct Unfolded {
  expr::Unrolled unrolled;
  expr::Stage stage;
  std::vector<hl_dtype> dtypes;  // of the formula's results
  std::vector<i64> lengths;      // of its arrays
  std::string key;

  // The shape and dtype of one of those.
  [[nodiscard]] View result(std::size_t number, Shape shape) const;
  // Such an array, with an axis for its cells even if it is a scalar.
  [[nodiscard]] View with_cells(std::size_t number, const View& array) const;

  // The checked gradients of a loss with respect to the results.
  [[nodiscard]] std::vector<Argument> read_upstreams(const hl_array* given, Shape shape) const;
  // Gives the gradient of each cell of an array. It reads the formula's arrays, and then those.
  [[nodiscard]] std::shared_ptr<const expr::Stage> gradient(int of, hl_dtype real) const;
};

std::shared_ptr<const Unfolded> unfold(const GivenFormula& formula, std::span<const i64> lengths);

// Takes the outputs, chooses the device, and cuts the work into chunks.
class Mapping {
 public:
  Mapping(const GivenFormula& formula, const Unfolded& unfolded, Shape shape, const char* method,
          const hl_array* outs, const hl_options* options);

  // Completes the outputs, if there is any work. `prepare` is called first, and again if the CPU
  // takes over. It gets the order of the axes in every box, and gives these.
  struct Chunker {
    BytesOfBox input_bytes;
    // The stage's inputs for a box, on the device, with an axis for each of the box's and the
    // cells.
    std::function<std::vector<View>(const Box&)> inputs;
    const Neighbours* window = nullptr;
    Shape least = {};
  };
  void run(bool is_elementwise, const std::function<Chunker(const AxisOrder&)>& prepare);

  Call call;

 private:
  void run_chunk(const Box& box, const Chunker& chunker, std::span<const View> targets,
                 bool is_elementwise);

  const GivenFormula& formula_;
  const Unfolded& unfolded_;
  std::vector<const Argument*> further_outputs_;
};

}  // namespace hl
