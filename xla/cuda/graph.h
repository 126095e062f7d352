// Replays sequences of launches that keep recurring, as CUDA graphs.
//
// A graph is built from the launches themselves and never by capture, so no
// call of this or any other thread can be illegal while it is being made.

#ifndef XLA_CUDA_GRAPH_H_
#define XLA_CUDA_GRAPH_H_

#include <list>
#include <vector>

#include "xla/cuda/module.h"

namespace xla::cuda {

// One thread at a time may use it, with the context current.
class GraphCache {
 public:
  // Enqueues the launches, in order, if it has a graph of the same kernels or
  // has now been given them often enough to make one. Grids and parameters may
  // differ from last time.
  bool Replay(const std::vector<Launch>& launches, CUstream stream);

 private:
  struct Graph {
    explicit Graph(const std::vector<Launch>& launches) : launches(launches) {}
    Graph(const Graph&) = delete;
    Graph& operator=(const Graph&) = delete;
    ~Graph();

    bool Instantiate();
    bool Update(const std::vector<Launch>& wanted);

    std::vector<Launch> launches;  // What `executable` does.
    int sightings = 0;
    CUgraph graph = nullptr;  // Its nodes name those of `executable`.
    CUgraphExec executable = nullptr;
    std::vector<CUgraphNode> nodes;
  };

  std::list<Graph> graphs_;  // The one last used comes first.
};

}  // namespace xla::cuda

#endif  // XLA_CUDA_GRAPH_H_
