#include "xla/cuda/graph.h"

#include <algorithm>

namespace xla::cuda {
namespace {

constexpr size_t kMaxGraphs = 32;
// Making a graph costs about as much as launching its kernels a few times
// (estimate).
constexpr int kSightingsToInstantiate = 3;

bool HaveSameKernels(const std::vector<Launch>& a,
                     const std::vector<Launch>& b) {
  return std::equal(
      a.begin(), a.end(), b.begin(), b.end(),
      [](const Launch& x, const Launch& y) { return x.kernel == y.kernel; });
}

}  // namespace

bool GraphCache::Replay(const std::vector<Launch>& launches, CUstream stream) {
  const auto found =
      std::find_if(graphs_.begin(), graphs_.end(), [&](const Graph& graph) {
        return HaveSameKernels(graph.launches, launches);
      });
  if (found != graphs_.end()) {
    graphs_.splice(graphs_.begin(), graphs_, found);
  } else {
    graphs_.emplace_front(launches);
    if (graphs_.size() > kMaxGraphs) graphs_.pop_back();
  }
  Graph& graph = graphs_.front();
  if (graph.executable == nullptr) {
    if (++graph.sightings < kSightingsToInstantiate) return false;
    graph.launches = launches;
  }
  if (!(graph.executable ? graph.Update(launches) : graph.Instantiate())) {
    graphs_.pop_front();  // Plain launches will say what is wrong, if anything.
    return false;
  }
  Check(Driver().cuGraphLaunch(graph.executable, stream), "launch a graph");
  return true;
}

GraphCache::Graph::~Graph() {
  if (executable != nullptr) Driver().cuGraphExecDestroy(executable);
  if (graph != nullptr) Driver().cuGraphDestroy(graph);
}

bool GraphCache::Graph::Instantiate() {
  if (Driver().cuGraphCreate(&graph, 0) != CUDA_SUCCESS) return false;
  std::vector<void*> pointers;
  for (const Launch& launch : launches) {
    const CUDA_KERNEL_NODE_PARAMS parameters = launch.Describe(pointers);
    const CUgraphNode* previous = nodes.empty() ? nullptr : &nodes.back();
    CUgraphNode node;
    if (Driver().cuGraphAddKernelNode(&node, graph, previous, !nodes.empty(),
                                      &parameters) != CUDA_SUCCESS) {
      return false;
    }
    nodes.push_back(node);
  }
  return Driver().cuGraphInstantiate(&executable, graph, 0) == CUDA_SUCCESS;
}

// The driver promises that this leaves alone the replays that are enqueued.
bool GraphCache::Graph::Update(const std::vector<Launch>& wanted) {
  std::vector<void*> pointers;
  for (size_t k = 0; k < wanted.size(); ++k) {
    if (launches[k] == wanted[k]) continue;
    const CUDA_KERNEL_NODE_PARAMS parameters = wanted[k].Describe(pointers);
    if (Driver().cuGraphExecKernelNodeSetParams(executable, nodes[k],
                                                &parameters) != CUDA_SUCCESS) {
      return false;
    }
    launches[k] = wanted[k];
  }
  return true;
}

}  // namespace xla::cuda
