#include "xla/runtime/context.h"

#include <cstddef>

#include "xla/runtime/block.h"

namespace xla {

static_assert(offsetof(Context, details) == 0);

void Context::FreeBlocks() {
  while (live_blocks != nullptr) xla_free(this, live_blocks->data());
}

void DetachBlock(void* data) {
  BlockHeader* header = BlockHeader::Of(data);
  *header->link = header->next;
  if (header->next != nullptr) header->next->link = header->link;
}

static void* Attach(Context* context, void* data) {
  if (data == nullptr) return nullptr;
  BlockHeader* header = BlockHeader::Of(data);
  header->link = &context->live_blocks;
  header->next = context->live_blocks;
  if (header->next != nullptr) header->next->link = &header->next;
  context->live_blocks = header;
  return data;
}

void* xla_allocate(Context* context, int64_t bytes) {
  return Attach(context, AllocateBlock(bytes));
}

void* xla_reserve(Context* context, int64_t bytes) {
  return Attach(context, ReserveBlock(bytes));
}

void xla_free(Context*, void* data) {
  DetachBlock(data);
  FreeBlock(data);
}

Status xla_poll(Context* context) {
  std::atomic<int64_t>* stop_after = context->stop_after;
  if (context->host != nullptr && !context->host->Poll()) {
    if (stop_after != nullptr) stop_after->store(kStopAll);
    return kInterrupted;
  }
  const bool unwanted =
      stop_after != nullptr && context->piece_begin > stop_after->load();
  return unwanted ? kInterrupted : kOk;
}

}  // namespace xla
