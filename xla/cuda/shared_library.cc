#include "xla/cuda/shared_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <mutex>
#include <utility>

#include "xla/cuda/error.h"

namespace xla::cuda {
namespace {

std::mutex folders_mutex;
std::vector<std::string>& folders = *new std::vector<std::string>;

void* Open(const std::string& soname, const std::string& twin) {
  const std::lock_guard lock(folders_mutex);
  for (const std::string& folder : folders) {
    const std::string path = folder + "/" + soname;
    if (access(path.c_str(), F_OK) != 0) continue;
    if (!twin.empty()) {
      const std::string version = soname.substr(soname.find(".so"));
      dlopen((folder + "/" + twin + version).c_str(), RTLD_LAZY);
    }
    if (void* found = dlopen(path.c_str(), RTLD_LAZY)) return found;
  }
  return dlopen(soname.c_str(), RTLD_LAZY);
}

}  // namespace

void SetLibraryFolders(std::vector<std::string> given) {
  const std::lock_guard lock(folders_mutex);
  folders = std::move(given);
}

SharedLibrary::SharedLibrary(const std::vector<std::string>& sonames,
                             std::string remedy, const std::string& twin)
    : remedy_(std::move(remedy)) {
  for (const std::string& soname : sonames) {
    if ((handle_ = dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD))) return;
  }
  std::string reason;
  for (const std::string& soname : sonames) {
    if ((handle_ = Open(soname, twin)) != nullptr) return;
    const char* text = dlerror();
    if (reason.empty()) reason = text != nullptr ? text : soname;
  }
  throw Error(remedy_ + " (" + reason + ")");
}

void* SharedLibrary::Find(const char* name) const {
  if (void* function = dlsym(handle_, name)) return function;
  throw Error(remedy_ + " (the library that was found has no " + name + ")");
}

}  // namespace xla::cuda
