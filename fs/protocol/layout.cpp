#include "fs/protocol/layout.h"

#include <algorithm>

namespace rdmafs::fs {

bool Layout::is_valid() const {
  const bool is_known = version == kVersion
                            ? series.empty()
                            : version == kMovedVersion && series.size() == objects.size();
  if (!is_known || unit != kStripeUnit || tree_bytes != kStripeUnit || objects.empty() ||
      objects.size() > kMaxStripeWidth || moved_from.size() > kMaxStripeWidth) {
    return false;
  }
  for (size_t object = 0; object < objects.size(); ++object) {
    if (objects[object].group >= kMaxBricks || find(place(object)) != object) return false;
  }
  return histories.empty() || histories.size() == objects.size();
}

std::optional<size_t> Layout::find(ObjectPlace wanted) const {
  for (size_t object = 0; object < objects.size(); ++object) {
    if (place(object) == wanted) return object;
  }
  return std::nullopt;
}

std::vector<Layout::Piece> Layout::split(uint64_t offset, uint64_t size) const {
  std::vector<Piece> pieces;
  for (const uint64_t end = offset + size; offset < end; offset += pieces.back().size) {
    Piece piece{.file_offset = offset, .offset = offset};
    uint64_t room = tree_bytes - offset;
    if (offset >= tree_bytes) {
      piece.object = (offset - tree_bytes) / unit % objects.size();
      piece.offset = object_offset(*piece.object, offset);
      room = unit - piece.offset % unit;
    }
    piece.size = static_cast<uint32_t>(std::min(room, end - offset));
    pieces.push_back(piece);
  }
  return pieces;
}

uint64_t Layout::object_offset(size_t object, uint64_t file_offset) const {
  const uint64_t striped = std::max(file_offset, tree_bytes) - tree_bytes;
  const uint64_t round = unit * objects.size();
  const uint64_t start = object * unit;
  return striped / round * unit + std::clamp(striped % round, start, start + unit) - start;
}

uint64_t Layout::file_offset(size_t object, uint64_t object_offset) const {
  return tree_bytes + (object_offset / unit * objects.size() + object) * unit +
         object_offset % unit;
}

std::vector<size_t> Layout::objects_in(uint64_t begin, uint64_t end) const {
  std::vector<size_t> found;
  for (size_t object = 0; object < objects.size(); ++object) {
    if (object_offset(object, begin) < object_offset(object, end)) found.push_back(object);
  }
  return found;
}

std::vector<size_t> Layout::absent_in(uint64_t begin, uint64_t end) const {
  std::vector<size_t> found = objects_in(begin, end);
  std::erase_if(found, [&](size_t object) { return objects[object].exists; });
  return found;
}

std::vector<size_t> Layout::present_in(uint64_t begin, uint64_t end) const {
  std::vector<size_t> found = objects_in(begin, end);
  std::erase_if(found, [&](size_t object) { return !objects[object].exists; });
  return found;
}

uint64_t Layout::blocks() const {
  uint64_t sum = 0;
  for (const Object& object : objects) sum += object.blocks;
  return sum;
}

std::vector<ObjectPlace> MoveRecord::leftovers(const std::optional<Layout>& layout) const {
  std::vector<ObjectPlace> unused = objects;
  std::erase_if(unused, [&](ObjectPlace place) { return layout && layout->find(place); });
  return unused;
}

Failure lost_object(const Layout& layout, size_t object) {
  return fail(EIO, "group {} has lost its part of the file; `rdmafs fsck` names all such files",
              layout.objects[object].group);
}

std::string name_by_number(FileId id) {
  return fmt::format("the file with inode number {}", number(owner_of(id)));
}

}  // namespace rdmafs::fs
