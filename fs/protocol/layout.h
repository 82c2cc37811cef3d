#pragma once

#include <optional>
#include <vector>

#include "fs/protocol/home.h"

namespace rdmafs::fs {

// Striping. Every file has a local file in the home's directory *tree*, which holds its name, its
// attributes and its first unit. The later units of a striped file lie in *objects*, at most one in
// each group, and its Layout says which.

/// The size of a unit. A file's first unit stays in the tree, so a small file costs one brick. It
/// is also the largest request, so that one touches at most two bricks.
constexpr uint64_t kStripeUnit = uint64_t{1} << 20;
/// Sixteen bricks outrun any one client's adapter, and each more is one more to wait for.
constexpr size_t kMaxStripeWidth = 16;

/// A layout and each of its objects have a generation, and an object refuses a write with any
/// other. The home raises it to keep writes that are under way from landing, as at a truncation.
using Generation = uint64_t;

/// An object goes by its file's id with the top bit set, and takes the RPCs in data_rpcs.h.
constexpr uint64_t kObjectBit = uint64_t{1} << 63;
constexpr FileId object_id(FileId file) { return FileId{number(file) | kObjectBit}; }
constexpr bool is_object(FileId id) { return (number(id) & kObjectBit) != 0; }
constexpr FileId owner_of(FileId object) { return FileId{number(object) & ~kObjectBit}; }

/// Whether these bytes all lie in the part of a file that is never striped.
constexpr bool in_first_unit(uint64_t offset, uint64_t size) {
  return offset <= kStripeUnit && size <= kStripeUnit - offset;
}

/// How much has been written to an object. An object that falls short of its mark has lost data.
struct ObjectMark {
  /// Counts its writes.
  uint64_t version = 0;
  uint64_t length = 0;

  void raise_to(const ObjectMark& other) {
    version = std::max(version, other.version);
    length = std::max(length, other.length);
  }

  bool operator==(const ObjectMark&) const = default;
  static auto fields(auto& m) { return std::tie(m.version, m.length); }
};

/// The home's record of the writes to one object.
struct ObjectHistory {
  ObjectMark written;
  /// The write verifier of the object's group, at the time of those writes.
  WriteVerifier verifier = 0;
  ObjectMark synced;

  /// The mark that the object must reach, given its group's verifier now. A group that has lost
  /// power since need only have what was synced.
  [[nodiscard]] const ObjectMark& owed(WriteVerifier now) const {
    return now == verifier ? written : synced;
  }

  bool operator==(const ObjectHistory&) const = default;
  static auto fields(auto& m) { return std::tie(m.written, m.verifier, m.synced); }
};

/// What the layout says an object must be. It is sent with each request for the object, whose brick
/// answers ESTALE if the object falls short of it: if it was restored from an older backup, say.
struct ExpectedObject {
  Generation generation = 0;
  ObjectHistory history;

  bool operator==(const ExpectedObject&) const = default;
  static auto fields(auto& m) { return std::tie(m.generation, m.history); }
};

/// Where the bytes of a striped file are. After the part in the tree, its units go round-robin to
/// its objects, in each of which they lie end to end.
struct Layout {
  static constexpr uint32_t kVersion = 1;

  struct Object {
    GroupIndex group = 0;
    /// Whether the object has been created. This tells a hole from a loss.
    bool exists = false;
    uint64_t blocks = 0;

    bool operator==(const Object&) const = default;
    static auto fields(auto& m) { return std::tie(m.group, m.exists, m.blocks); }
  };

  /// A run of the file's bytes that lies in one place.
  struct Piece {
    /// An index into `objects`, or none for the tree.
    std::optional<size_t> object;
    uint64_t file_offset = 0;
    /// The offset within that object, or within the file in the tree.
    uint64_t offset = 0;
    uint32_t size = 0;

    bool operator==(const Piece&) const = default;
  };

  uint32_t version = kVersion;
  uint64_t unit = kStripeUnit;
  uint64_t tree_bytes = kStripeUnit;
  /// The file that owns the objects.
  FileId key{};
  Generation generation = 1;
  /// Set while a *cut* is pending: the objects may still have an older generation, and must be
  /// truncated so that they hold nothing from this file offset on.
  std::optional<uint64_t> cut_at;
  /// The home's fence id when the generation was last raised; see LayoutManager.
  uint64_t fence_id = 0;
  std::vector<Object> objects;
  /// One for each object, from the file's first write at level 2. Until then, none.
  std::vector<ObjectHistory> histories;

  /// Whether this release can use it. The other functions assume so.
  [[nodiscard]] bool is_valid() const;

  /// Splits a range at the borders of units. It is meant for the few units of one request.
  [[nodiscard]] std::vector<Piece> split(uint64_t offset, uint64_t size) const;
  /// How many of an object's bytes come before this offset in the file.
  [[nodiscard]] uint64_t object_offset(size_t object, uint64_t file_offset) const;
  /// Where in the file a byte of an object belongs.
  [[nodiscard]] uint64_t file_offset(size_t object, uint64_t object_offset) const;
  /// The objects that have a part in the file's bytes from `begin` up to `end`.
  [[nodiscard]] std::vector<size_t> objects_in(uint64_t begin, uint64_t end) const;
  /// Those of them that do not exist yet.
  [[nodiscard]] std::vector<size_t> absent_in(uint64_t begin, uint64_t end) const;
  /// Those of them that exist.
  [[nodiscard]] std::vector<size_t> present_in(uint64_t begin = 0, uint64_t end = INT64_MAX) const;
  [[nodiscard]] uint64_t blocks() const;

  /// For a layout that has no cut pending.
  [[nodiscard]] ExpectedObject expected(size_t object) const {
    return {generation, histories.empty() ? ObjectHistory() : histories[object]};
  }

  bool operator==(const Layout&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.version, m.unit, m.tree_bytes, m.key, m.generation, m.cut_at, m.fence_id,
                    m.objects, m.histories);
  }
};

/// For a file whose layout names an object that its group does not have, or has too little of.
Failure lost_object(const Layout& layout, size_t object);

}  // namespace rdmafs::fs
