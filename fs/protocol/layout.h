#pragma once

#include <optional>
#include <vector>

#include "fs/protocol/home.h"

namespace rdmafs::fs {

// Striping. Every file has a local file in the home's directory *tree*, which holds its name, its
// attributes and its first unit. The later units of a striped file lie in *objects*, as a rule one
// in each group, and its Layout says which.

/// The size of a unit. A file's first unit stays in the tree, so a small file costs one brick. It
/// is also the largest request, so that one touches at most two bricks.
constexpr uint64_t kStripeUnit = uint64_t{1} << 20;
/// Sixteen bricks outrun any one client's adapter, and each more is one more to wait for.
constexpr size_t kMaxStripeWidth = 16;

/// A layout and each of its objects have a generation, and an object refuses a write with any
/// other. The home raises it to keep writes that are under way from landing, as at a truncation.
using Generation = uint64_t;

/// Tells a file's objects apart. It is 0 until an object is moved, and each copy gets another. So a
/// request that was meant for the old object cannot reach the new one.
using Series = uint8_t;

/// An object goes by its file's id with the top bit set, and its series in the 8 bits below. It
/// takes the RPCs in data_rpcs.h.
constexpr uint64_t kObjectBit = uint64_t{1} << 63;
constexpr unsigned kSeriesShift = 55;
static_assert(kMaxBricks <= 1 << (kSeriesShift - kSerialBits));

constexpr FileId object_id(FileId file, Series series = 0) {
  return FileId{number(file) | kObjectBit | uint64_t{series} << kSeriesShift};
}
constexpr bool is_object(FileId id) { return (number(id) & kObjectBit) != 0; }
constexpr Series series_of(FileId object) {
  return static_cast<Series>(number(object) >> kSeriesShift);
}
constexpr FileId owner_of(FileId id) {
  return is_object(id) ? FileId{number(id) % (uint64_t{1} << kSeriesShift)} : id;
}

/// Names one of a file's objects.
struct ObjectPlace {
  GroupIndex group = 0;
  Series series = 0;

  bool operator==(const ObjectPlace&) const = default;
  static auto fields(auto& m) { return std::tie(m.group, m.series); }
};

/// The write verifier that a group had when it took some of a file's bytes.
struct GroupVerifier {
  GroupIndex group = 0;
  WriteVerifier verifier = 0;

  bool operator==(const GroupVerifier&) const = default;
  static auto fields(auto& m) { return std::tie(m.group, m.verifier); }
};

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

  /// Call when the object has been truncated to this length.
  void cut_to(uint64_t length) {
    written.length = std::min(written.length, length);
    synced.length = std::min(synced.length, length);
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
  /// For a layout that has `series`. Release 1 refuses it.
  static constexpr uint32_t kMovedVersion = 2;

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
  /// One for each object, once any has been moved. Until then, none.
  std::vector<Series> series;
  /// The groups that objects were moved from, as they were then. A client that has unsynced writes
  /// there learns from this whether the move may have missed them.
  std::vector<GroupVerifier> moved_from;

  /// Whether this release can use it. The other functions assume so.
  [[nodiscard]] bool is_valid() const;

  [[nodiscard]] ObjectPlace place(size_t object) const {
    return {objects[object].group, series.empty() ? Series{0} : series[object]};
  }
  [[nodiscard]] FileId id_of(size_t object) const { return object_id(key, place(object).series); }
  /// The index of the object that is there, if any is.
  [[nodiscard]] std::optional<size_t> find(ObjectPlace wanted) const;
  /// Likewise, by the object's own id.
  [[nodiscard]] std::optional<size_t> find(GroupIndex group, FileId object) const {
    return find({group, series_of(object)});
  }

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
                    m.objects, m.histories, m.series, m.moved_from);
  }
};

/// A file's record of a move of its objects. It is stored before the first new object is made, so
/// whatever becomes of the move, its leftovers can be found: they are the objects in this record
/// that the file's layout does not name.
struct MoveRecord {
  /// The last that was given out, also by moves that failed.
  Series last_series = 0;
  /// The old objects and the new ones.
  std::vector<ObjectPlace> objects;
  /// The file was all in the tree. If it has a layout now, its bytes there are left over too.
  bool was_whole = false;

  [[nodiscard]] std::vector<ObjectPlace> leftovers(const std::optional<Layout>& layout) const;

  bool operator==(const MoveRecord&) const = default;
  static auto fields(auto& m) { return std::tie(m.last_series, m.objects, m.was_whole); }
};

/// For a file whose layout names an object that its group does not have, or has too little of.
Failure lost_object(const Layout& layout, size_t object);

/// What a message calls a file, or an object's file, whose path is not known.
std::string name_by_number(FileId id);

}  // namespace rdmafs::fs
