// What only a C caller can ask for, or get wrong.
#include <array>
#include <cstddef>
#include <thread>

#include "support.hpp"

namespace tests {
namespace {

using hotloop::view;

testing::AssertionResult fails(int status, hl_status expected, const std::string& message) {
  if (status == expected && std::string(hl_last_error()).find(message) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << status << ": " << hl_last_error();
}

class Interface : public testing::Test {
 protected:
  std::array<float, 6> values = {1, 2, 3, 4, 5, 6};
  std::array<float, 6> results = {};
  hl_array in = view(values.data(), {2, 3});
  hl_array out = view(results.data(), {2, 3});
};

TEST_F(Interface, TheVersionIsTheHeaders) { EXPECT_STREQ(hl_version(), HL_VERSION); }

TEST_F(Interface, TheFlatAddWrapsAndChecksItsArguments) {
  const std::int32_t a[] = {1, INT32_MAX};
  std::int32_t sum[2] = {};
  ASSERT_EQ(hl_add_i32(a, a, sum, 2, nullptr), HL_OK);
  EXPECT_EQ(sum[0], 2);
  EXPECT_EQ(sum[1], -2);
  EXPECT_EQ(hl_add_i32(nullptr, nullptr, nullptr, 0, "cpu"), HL_OK);
  EXPECT_TRUE(fails(hl_add_i32(a, nullptr, sum, 2, nullptr), HL_ERROR_VALUE, "b has NULL data"));
  EXPECT_TRUE(fails(hl_add_i32(a, a, sum, -1, nullptr), HL_ERROR_VALUE, "add: n is negative"));
  EXPECT_TRUE(fails(hl_add_i32(a, a, sum, 2, "cpu:7"), HL_ERROR_DEVICE, "no device cpu:7"));
}

TEST_F(Interface, BrokenDescriptorsAreRefused) {
  const auto add_with = [&](auto change) {
    hl_array broken = in;
    change(broken);
    return hl_add(&in, &broken, 0, &out, nullptr);
  };
  EXPECT_TRUE(fails(add_with([](hl_array& b) { b.dtype = 0; }), HL_ERROR_TYPE, "unknown dtype 0"));
  EXPECT_TRUE(fails(add_with([](hl_array& b) { b.ndim = 17; }), HL_ERROR_VALUE, "b has 17 axes"));
  EXPECT_TRUE(fails(add_with([](hl_array& b) { b.shape[0] = -2; }), HL_ERROR_VALUE, "(-2, 3)"));
  EXPECT_TRUE(
      fails(add_with([](hl_array& b) { b.shape[0] = INT64_MAX; }), HL_ERROR_MEMORY, "large"));
  EXPECT_TRUE(fails(add_with([](hl_array& b) { b.device.kind = 9; }), HL_ERROR_VALUE, "kind 9"));
  EXPECT_TRUE(fails(hl_add(nullptr, &in, 0, &out, nullptr), HL_ERROR_VALUE, "a is NULL"));
  EXPECT_TRUE(fails(hl_add(&in, &in, 0, nullptr, nullptr), HL_ERROR_VALUE, "out is NULL"));
}

TEST_F(Interface, OffsetsAndStridesThatNoMemoryHasAreRefused) {
  for (const i64 far : {INT64_MIN, -(i64{1} << 57), i64{1} << 57, INT64_MAX}) {
    for (const bool is_offset : {true, false}) {
      hl_array broken = out;
      (is_offset ? broken.offset : broken.strides[1]) = far;
      EXPECT_TRUE(
          fails(hl_add(&in, &broken, 0, &out, nullptr), HL_ERROR_VALUE, "b has the offset"));
      EXPECT_TRUE(fails(hl_copy(&in, &broken, nullptr), HL_ERROR_VALUE, "beyond any memory"));
    }
  }
}

TEST_F(Interface, AStrideThatLeadsToNoElementMayBeAnything) {
  for (const i64 stride : {INT64_MIN, -(i64{1} << 50), INT64_MAX}) {
    hl_array row = view(values.data(), {1, 3});
    hl_array sums = view(results.data(), {1, 3});
    row.strides[0] = sums.strides[0] = stride;
    results = {};
    ASSERT_EQ(hl_convolve(&row, &row, nullptr, &sums, nullptr), HL_OK);
    EXPECT_EQ(results, (std::array<float, 6>{7, 10, 15}));

    row.shape[0] = sums.shape[0] = 0;
    row.strides[1] = row.offset = stride;
    EXPECT_EQ(hl_add(&row, &row, 0, &sums, nullptr), HL_OK);
  }
}

TEST_F(Interface, RepeatedElementsOfAnyCountArePlannedOrTooLarge) {
  hl_plan plan;
  hl_plan_init(&plan, sizeof plan);
  hotloop::Options options("cpu");
  options.plan = &plan;
  hl_array huge = view(values.data(), {1, 1});
  huge.dtype = HL_U8;
  huge.strides[1] = 0;
  const hotloop::Metric costly("minkowski");
  for (int power = 50; power < 63; ++power) {
    huge.shape[1] = i64{1} << power;
    EXPECT_EQ(hl_cdist(&huge, &huge, &costly, nullptr, &options),
              power <= 56 ? HL_OK : HL_ERROR_MEMORY);
    // Even a plan reads weights on the host.
    if (power > 56) {
      EXPECT_TRUE(fails(hl_correlate(&in, &huge, nullptr, nullptr, &options), HL_ERROR_MEMORY,
                        "too large for any memory"));
    }
  }
}

TEST_F(Interface, ASizeThatCutsAFieldIsRefused) {
  hotloop::Options options("cpu");
  options.size = offsetof(hl_options, device) + 4;
  EXPECT_TRUE(fails(hl_add(&in, &in, 0, &out, &options), HL_ERROR_VALUE, "options has size 12"));
}

TEST_F(Interface, UnknownCodesAreRefused) {
  hotloop::FilterOptions filter;
  filter.border = 5;
  EXPECT_TRUE(fails(hl_correlate(&in, &in, &filter, &out, nullptr), HL_ERROR_VALUE, "border 5"));
  EXPECT_TRUE(fails(hl_image_add(&in, &in, 3, &out, nullptr), HL_ERROR_VALUE, "alpha rule 3"));
}

TEST_F(Interface, OptionsFromOlderAndNewerHeadersWork) {
  hl_options older;
  std::memset(&older, 0xff, sizeof older);
  hl_options_init(&older, offsetof(hl_options, threads));
  EXPECT_EQ(older.threads, -1) << "init wrote past the size";
  EXPECT_EQ(hl_add(&in, &in, 0, &out, &older), HL_OK);

  struct {
    hl_options known;
    i64 more;
  } newer{};
  hl_options_init(&newer.known, sizeof newer);
  EXPECT_EQ(hl_add(&in, &in, 0, &out, &newer.known), HL_OK);

  const hl_options blank = {};
  EXPECT_TRUE(fails(hl_add(&in, &in, 0, &out, &blank), HL_ERROR_VALUE, "its _init function"));
}

TEST_F(Interface, AFieldThatTheLibraryDoesNotKnowIsRefusedIfItIsSet) {
  const auto with_more = []<class Known>(const Known& known) {
    std::pair<Known, i64> newer = {known, 1};
    newer.first.size = sizeof newer;
    return newer;
  };
  const auto options = with_more(hotloop::Options());
  const auto filter = with_more(hotloop::FilterOptions());
  const auto gaussian = with_more(hotloop::GaussianOptions(1));
  const auto metric = with_more(hotloop::Metric());
  const hl_array one = view(results.data(), {1});
  EXPECT_TRUE(fails(hl_add(&in, &in, 0, &out, &options.first), HL_ERROR_VALUE,
                    "options sets a field at byte " + std::to_string(sizeof(hl_options))));
  EXPECT_TRUE(fails(hl_correlate(&in, &in, &filter.first, &out, nullptr), HL_ERROR_VALUE,
                    "filter sets a field"));
  EXPECT_TRUE(fails(hl_gaussian_filter(&in, &gaussian.first, &out, nullptr), HL_ERROR_VALUE,
                    "gaussian sets a field"));
  EXPECT_TRUE(
      fails(hl_pdist(&in, &metric.first, &one, nullptr), HL_ERROR_VALUE, "metric sets a field"));
  EXPECT_EQ(results, (std::array<float, 6>{}));
}

TEST_F(Interface, FilterOptionsWithTwoAxesAreRefusedAndNotMisread) {
  hotloop::FilterOptions filter;
  filter.size = 56;  // in release 0.1.0
  EXPECT_TRUE(fails(hl_correlate(&in, &in, &filter, &out, nullptr), HL_ERROR_VALUE, "rebuild"));
}

TEST_F(Interface, AMetricNamesItsParameters) {
  const std::pair<const char*, const char*> cases[] = {{"minkowski", "p w"},
                                                       {"L1", "w"},
                                                       {nullptr, "w"},
                                                       {"seuclidean", "V"},
                                                       {"mahalanobis", "VI"}};
  const char* parameters = nullptr;
  for (const auto& [name, expected] : cases) {
    ASSERT_EQ(hl_metric_parameters(name, &parameters), HL_OK) << hl_last_error();
    EXPECT_STREQ(parameters, expected);
  }
  EXPECT_TRUE(
      fails(hl_metric_parameters("furlong", &parameters), HL_ERROR_VALUE, "unknown metric"));
  EXPECT_TRUE(fails(hl_metric_parameters("cosine", nullptr), HL_ERROR_VALUE, "is NULL"));
}

TEST_F(Interface, APlanGivesTheResultsShapeAndDtype) {
  hl_plan plan;
  hl_plan_init(&plan, sizeof plan);
  hotloop::Options options;
  options.plan = &plan;
  ASSERT_EQ(hl_cdist(&in, &in, nullptr, nullptr, &options), HL_OK);
  EXPECT_EQ(plan.result.dtype, HL_F32);
  EXPECT_EQ(std::vector(plan.result.shape, plan.result.shape + plan.result.ndim),
            (std::vector<i64>{2, 2}));
  EXPECT_EQ(plan.device.kind, HL_DEVICE_CPU);
}

TEST_F(Interface, AMetricThatEndsAtItsNameHasNoParameters) {
  hotloop::Metric metric("cityblock");
  metric.size = offsetof(hl_metric, p);
  metric.p = 3;
  const hl_array one = view(results.data(), {1});
  ASSERT_EQ(hl_pdist(&in, &metric, &one, nullptr), HL_OK);
  EXPECT_EQ(results[0], 9);
}

TEST_F(Interface, KnnChecksBothOutputs) {
  std::array<i64, 4> places = {};
  const hl_array distances = view(results.data(), {2, 2});
  const hl_array indices = view(places.data(), {2, 2});
  hl_array inside = distances;
  inside.data = places.data();
  const auto knn = [&](const hl_array* first, const hl_array* second) {
    return hl_knn(&in, &in, 2, nullptr, first, second, nullptr);
  };
  EXPECT_TRUE(fails(knn(&distances, nullptr), HL_ERROR_VALUE, "indices is NULL"));
  EXPECT_TRUE(fails(knn(nullptr, &indices), HL_ERROR_VALUE, "distances is NULL"));
  EXPECT_TRUE(fails(knn(&out, &indices), HL_ERROR_VALUE, "distances has shape (2, 3)"));
  EXPECT_TRUE(fails(knn(&distances, &distances), HL_ERROR_TYPE, "indices has dtype float32"));
  EXPECT_TRUE(fails(knn(&inside, &indices), HL_ERROR_VALUE, "overlap"));
  ASSERT_EQ(knn(&distances, &indices), HL_OK);
  EXPECT_EQ(places, (std::array<i64, 4>{0, 1, 1, 0}));
}

TEST_F(Interface, DenseArraysNeedNoTemporaryAndAnOverlapDoes) {
  hotloop::Options options("cpu");
  options.memory_limit = 1;
  EXPECT_EQ(hl_correlate(&in, &in, nullptr, &out, &options), HL_OK);
  EXPECT_EQ(hl_add(&out, &in, 0, &out, &options), HL_OK);
  EXPECT_TRUE(fails(hl_correlate(&in, &out, nullptr, &in, &options), HL_ERROR_MEMORY,
                    "24 bytes of temporary memory, but memory_limit is 1"));
  EXPECT_EQ(values[0], 1);
}

TEST_F(Interface, TheCancelCallbackRunsOnTheCallingThread) {
  const std::vector<double> image(1 << 20, 1);
  std::vector<double> filtered(image.size());
  std::thread::id seen;
  hotloop::Options options("cpu");
  options.cancel_context = &seen;
  options.cancel = [](void* context) {
    *static_cast<std::thread::id*>(context) = std::this_thread::get_id();
    return 1;
  };
  const hl_array square = view(image.data(), {1024, 1024});
  const hl_array target = view(filtered.data(), {1024, 1024});
  hotloop::FilterOptions slowly;
  slowly.method = HL_METHOD_DIRECT;
  EXPECT_TRUE(fails(hl_correlate(&square, &square, &slowly, &target, &options), HL_ERROR_CANCELLED,
                    "correlate: cancelled"));
  EXPECT_EQ(seen, std::this_thread::get_id());
}

TEST_F(Interface, MakeOutIsGivenTheResultsShapeAndMayRefuse) {
  hotloop::Options options("cpu");
  options.make_out_context = results.data();
  options.make_out = [](void* context, hl_array* made) {
    made->data = context;
    return made->dtype == HL_F32 && made->ndim == 2 && made->shape[1] == 3 ? 0 : 1;
  };
  ASSERT_EQ(hl_add(&in, &in, 0, nullptr, &options), HL_OK);
  EXPECT_EQ(results[5], 12);
  EXPECT_TRUE(fails(hl_cdist(&in, &in, nullptr, nullptr, &options), HL_ERROR_CANCELLED,
                    "make_out gave no output"));
}

TEST_F(Interface, MakeOutIsAskedForEachMissingOutputInTurn) {
  struct Made {
    std::array<float, 6> floats;
    std::array<i64, 4> integers;
    std::vector<int> dtypes;
  } made{};
  hotloop::Options options("cpu");
  options.make_out_context = &made;
  options.make_out = [](void* context, hl_array* array) {
    Made& it = *static_cast<Made*>(context);
    it.dtypes.push_back(array->dtype);
    array->data = array->dtype == HL_I64 ? static_cast<void*>(&it.integers) : &it.floats;
    return 0;
  };
  const hotloop::Metric metric("cityblock");
  ASSERT_EQ(hl_knn(&in, &in, 2, &metric, nullptr, nullptr, &options), HL_OK);
  EXPECT_EQ(made.dtypes, (std::vector<int>{HL_F32, HL_I64}));
  EXPECT_EQ(made.floats, (std::array<float, 6>{0, 9, 0, 9}));
  EXPECT_EQ(made.integers, (std::array<i64, 4>{0, 1, 1, 0}));

  ASSERT_EQ(hl_copy(&in, nullptr, &options), HL_OK);
  EXPECT_EQ(made.floats, values);
}

TEST_F(Interface, HalfAnAllocatorIsRefused) {
  hotloop::Options options;
  options.release = [](void*, hl_device, void*, void*) {};
  EXPECT_TRUE(fails(hl_add(&in, &in, 0, &out, &options), HL_ERROR_VALUE, "only one of allocate"));
}

TEST_F(Interface, GradientsCheckTheirArguments) {
  const hl_array square = view(values.data(), {2, 2});
  const hotloop::Metric without("hamming"), scaled("seuclidean"), by_graph("jensenshannon");
  EXPECT_TRUE(fails(hl_cdist_gradient(&in, &in, &without, &square, &square, 0, &out, nullptr),
                    HL_ERROR_UNSUPPORTED, "the metric hamming has no gradient"));
  EXPECT_TRUE(fails(hl_cdist_gradient(&in, &in, &scaled, &square, &square, 0, &out, nullptr),
                    HL_ERROR_UNSUPPORTED, "needs its V or VI"));
  EXPECT_TRUE(fails(hl_pdist_gradient(&in, &by_graph, &square, &square, &out, nullptr),
                    HL_ERROR_UNSUPPORTED, "take that of cdist on a square matrix"));
  EXPECT_TRUE(fails(hl_cdist_gradient(&in, &in, nullptr, &square, &square, 2, &out, nullptr),
                    HL_ERROR_VALUE, "of is 2"));
  EXPECT_TRUE(fails(hl_cdist_gradient(&in, &in, nullptr, &square, &in, 0, &out, nullptr),
                    HL_ERROR_VALUE, "upstream has shape (2, 3)"));
  EXPECT_TRUE(fails(hl_correlate_gradient(&in, &square, nullptr, nullptr, 0, &out, nullptr),
                    HL_ERROR_VALUE, "upstream is NULL"));
}

TEST_F(Interface, EachThreadHasItsOwnMessage) {
  hl_add(nullptr, &in, 0, &out, nullptr);
  std::thread([&] { hl_add(&in, nullptr, 0, &out, nullptr); }).join();
  EXPECT_STREQ(hl_last_error(), "add: a is NULL");
}

TEST_F(Interface, TheCppHeaderThrows) { EXPECT_THROW(hotloop::cdist(in, in, out), hotloop::Error); }

}  // namespace
}  // namespace tests
