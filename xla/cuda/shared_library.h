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
  // Takes the first of the `sonames` that it finds. Otherwise it throws an
  // Error, which ends with the `remedy`, as does that of a missing function.
  SharedLibrary(const std::vector<std::string>& sonames, std::string remedy);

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
