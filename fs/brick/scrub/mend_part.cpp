#include "fs/brick/scrub/mend_part.h"

#include "fs/store/scrub/file_check.h"

namespace rdmafs::fs {
namespace {

/// A Rewrite without its bytes. It takes in the hole that follows them.
Result<Rewrite::Request> plan_rewrite(Store& store, const MendPart::Request& part) {
  constexpr uint64_t kPart = MendPart::kPartBytes;
  const auto file = store.files.open(part.file);
  const auto attributes = file ? store.files.attributes(*file) : propagate(file);
  if (!attributes) return propagate(attributes);
  if (!(*file)->is_regular() || part.offset % kPart != 0) return fail(EINVAL);
  const auto end = end_of_own_bytes(*file->local);
  if (!end) return propagate(end);
  Rewrite::Request request{part.file, std::min(part.offset, *end), *end, true, attributes->change};
  if (*end - request.offset <= kPart) return request;
  const auto data = (*file)->seek(request.offset + kPart, SEEK_DATA);
  if (!data && data.code() != ENXIO) return propagate(data);
  request.is_last = !data || *data >= *end;
  if (!request.is_last) request.end = *data / kPart * kPart;
  return request;
}

}  // namespace

Task<Result<MendPart::Reply>> mend_part(ReplicatedStore& store, MendPart::Request request) {
  if (!store.keeps_histories()) co_return fail(EOPNOTSUPP);
  const auto job = [&local = store.local(), request] { return plan_rewrite(local, request); };
  auto rewrite = co_await store.run_read(job, request.file);
  if (!rewrite) co_return propagate(rewrite);
  const auto size = static_cast<uint32_t>(
      std::min<uint64_t>(MendPart::kPartBytes, rewrite->end - rewrite->offset));
  const Read::Request read{request.file, rewrite->offset, size};
  const Buffer room = Buffer::allocate(size);
  const auto bytes = co_await store.read_bytes(read, room);
  if (bytes.is(kStaleLayout) || (bytes && bytes->payload.size() != size)) co_return fail(EAGAIN);
  if (!bytes) co_return propagate(bytes);
  rewrite->payload = Buffer::copy_of(bytes->payload.view());
  const auto written = co_await store.change<Rewrite>(*rewrite);
  if (!written) co_return propagate(written);
  co_return MendPart::Reply{rewrite->is_last ? std::nullopt : std::optional(rewrite->end)};
}

}  // namespace rdmafs::fs
