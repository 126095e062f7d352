// NVIDIA's libraries are loaded when first needed, so nothing links to them.

#ifndef XLA_CUDA_SHARED_LIBRARY_H_
#define XLA_CUDA_SHARED_LIBRARY_H_

#include <string>
#include <vector>

namespace xla::cuda {

// Where to look for a library that the process has not loaded, before the
// dynamic linker's own folders.
void SetLibraryFolders(std::vector<std::string> folders);

// It is never unloaded.
class SharedLibrary {
 public:
  // Takes one of the `sonames` that is loaded already, since two would not
  // share their state, or else the first that it finds. Otherwise it throws an
  // Error, which starts with the `remedy`, as does that of a missing function.
  //
  // A `twin`, such as "libcublasLt", is a library that it needs in the very
  // same release. It is taken from the same folder, whatever LD_LIBRARY_PATH
  // is.
  SharedLibrary(const std::vector<std::string>& sonames, std::string remedy,
                const std::string& twin = "");

  template <typename Function>
  void Bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(Find(name));
  }

 private:
  void* Find(const char* name) const;

  void* handle_ = nullptr;
  std::string remedy_;
};

}  // namespace xla::cuda

#endif  // XLA_CUDA_SHARED_LIBRARY_H_
