#include "fs/store/moves.h"

#include "fs/store/format/stripe_labels.h"

namespace rdmafs::fs {

Result<Moves::State> Moves::read(FileId id) {
  const auto file = files_.open(id);
  auto layout = file ? read_layout(*file->local, id) : propagate(file);
  auto record = layout ? read_move_record(*file->local, *layout) : propagate(layout);
  if (!record) return propagate(record);
  return State{std::move(*layout), std::move(*record)};
}

Result<RecordMove::Reply> Moves::handle(const RecordMove::Request& request) {
  const auto file = files_.open(request.file);
  const auto layout = file ? read_layout(*file->local, file->id) : propagate(file);
  if (!layout) return propagate(layout);
  const bool is_over = request.record.objects.empty();
  if (!is_over) notes_.add(file->id);
  const auto written = write_move_record(*file->local, *layout, request.record);
  if (written && is_over) notes_.remove(file->id);
  return as_reply(written);
}

Result<SwitchLayout::Reply> Moves::handle(const SwitchLayout::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  const auto lock = guard_.exclude(file->id);
  const auto before = read_layout(*file->local, file->id);
  if (!before) return propagate(before);
  Layout layout = request.layout;
  for (size_t object = 0; *before && object < layout.objects.size(); ++object) {
    const auto kept = (*before)->find(layout.place(object));
    if (!kept) continue;
    layout.objects[object] = (*before)->objects[*kept];
    layout.histories[object] = (*before)->expected(*kept).history;
  }
  layouts_.cuts().add(file->id);
  return as_reply(write_layout(*file->local, layout));
}

Result<FreeTail::Reply> Moves::handle(const FreeTail::Request& request) {
  const auto file = files_.open(request.file);
  const auto layout = file ? read_layout(*file->local, file->id) : propagate(file);
  const auto size = layout ? (*file)->size() : Result<uint64_t>(propagate(layout));
  if (!size) return propagate(size);
  if (!*layout || request.offset < kStripeUnit) return fail(EINVAL);
  const auto freed = (*file)->keeping_attributes([&] {
    const auto punched = (*file)->allocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                           request.offset, FreeTail::kMaxBytes);
    return punched ? mark_as_striped(*file->local, *size) : punched;
  });
  const auto attributes = freed ? files_.attributes(*file) : propagate(freed);
  if (!attributes) return propagate(attributes);
  const auto next = (*file)->seek(request.offset + FreeTail::kMaxBytes, SEEK_DATA);
  return FreeTail::Reply{*attributes, next ? std::optional(*next) : std::nullopt};
}

}  // namespace rdmafs::fs
