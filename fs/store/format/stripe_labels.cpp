#include "fs/store/format/stripe_labels.h"

#include <algorithm>

#include "net/rpc/codec.h"

namespace rdmafs::fs {

namespace {

constexpr std::string_view kStripedMark{"\x89stripe\0", 8};

/// Byte for byte what release 1 writes, since mirrors compare their attributes.
struct LayoutOfLevel1 : Layout {
  static auto fields(auto& m) {
    return std::tie(m.version, m.unit, m.tree_bytes, m.key, m.generation, m.cut_at, m.fence_id,
                    m.objects);
  }
};

/// What a file has before its first move, and after each that has ended well. It is not stored.
MoveRecord implied_record(const std::optional<Layout>& layout) {
  return {layout && !layout->series.empty() ? std::ranges::max(layout->series) : Series{0}};
}

Result<bool> has_striped_mark(const LocalFile& file) {
  std::array<char, kStripedMark.size()> bytes{};
  const auto size = file.read(kStripeUnit, bytes);
  if (!size) return propagate(size);
  return std::string_view(bytes.data(), *size) == kStripedMark;
}

}  // namespace

Result<std::optional<Layout>> read_layout(const LocalFile& file, FileId id) {
  const auto bytes = file.get_xattr(kLayoutXattr);
  if (bytes.code() == ENODATA) return std::nullopt;
  if (!bytes) return propagate(bytes);
  auto layout = decode<Layout>(*bytes);
  if (!layout || !layout->is_valid()) {
    return fail(EIO, "the layout of {} is damaged, or from a later release", name_of(file, id));
  }
  if (layout->key != id) {
    return fail(EIO,
                "{} was copied inside the brick from a striped file, and lacks its data; "
                "remove it, and copy through a mount",
                name_of(file, id));
  }
  return std::move(*layout);
}

// It is padded to the most that it can come to, so that the user's attributes cannot take the room.
Result<> write_layout(const LocalFile& file, const Layout& layout) {
  constexpr size_t kMostFixedBytes = 56;
  constexpr size_t kMostBytesPerObject = 68;
  if (layout.histories.empty())
    return file.set_xattr(kLayoutXattr, encode(LayoutOfLevel1{layout}), 0);
  std::string bytes = encode(layout);
  const size_t fixed =
      kMostFixedBytes + encode(layout.series).size() + encode(layout.moved_from).size();
  bytes.resize(std::max(bytes.size(), fixed + kMostBytesPerObject * layout.objects.size()));
  return file.set_xattr(kLayoutXattr, bytes, 0);
}

Result<MoveRecord> read_move_record(const LocalFile& file, const std::optional<Layout>& layout) {
  const auto bytes = file.get_xattr(kMoveXattr);
  if (!bytes && bytes.code() != ENODATA) return propagate(bytes);
  return decode<MoveRecord>(bytes.value_or("")).value_or(implied_record(layout));
}

Result<> write_move_record(const LocalFile& file, const std::optional<Layout>& layout,
                           const MoveRecord& record) {
  if (record != implied_record(layout)) return file.set_xattr(kMoveXattr, encode(record), 0);
  const auto removed = file.remove_xattr(kMoveXattr);
  return removed.code() == ENODATA ? Result<>() : removed;
}

Result<> mark_as_striped(const LocalFile& file, uint64_t size) {
  if (size < kStripeUnit + kStripedMark.size()) return {};
  const auto marked = has_striped_mark(file);
  return marked && !*marked ? file.write(kStripeUnit, kStripedMark) : without_value(marked);
}

Result<> check_never_striped(const LocalFile& file) {
  const auto marked = has_striped_mark(file);
  if (!marked || !*marked) return without_value(marked);
  return fail(EIO,
              "a large file was copied or restored inside the brick without its layout, and lacks "
              "its data; restore it with its extended attributes, or through a mount");
}

Result<ObjectLabel> read_object_label(const LocalFile& object) {
  const auto bytes = object.get_xattr(kGenerationXattr);
  if (bytes.code() == ENODATA) return ObjectLabel();
  if (!bytes) return propagate(bytes);
  ObjectLabel label;
  Decoder decoder(*bytes);
  const bool sound =
      decoder.get(label.generation) && (decoder.done() || decoder.get(label.version));
  return sound ? label : ObjectLabel();
}

Result<> write_object_label(const LocalFile& object, const ObjectLabel& label) {
  return object.set_xattr(
      kGenerationXattr,
      encode(label.generation) + (label.version == 0 ? "" : encode(label.version)), 0);
}

Result<> check_reaches(const LocalFile& object, const ObjectLabel& label, const ObjectMark& owed) {
  const auto size = owed.length == 0 ? 0 : object.size();
  if (!size) return propagate(size);
  return label.version >= owed.version && *size >= owed.length ? Result<>() : fail(ESTALE);
}

Result<> check_expected(const LocalFile& object, const ExpectedObject& expected,
                        WriteVerifier verifier) {
  const auto label = read_object_label(object);
  if (!label) return propagate(label);
  if (label->generation != expected.generation) return fail(ESTALE);
  return check_reaches(object, *label, expected.history.owed(verifier));
}

}  // namespace rdmafs::fs
