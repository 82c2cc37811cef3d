#pragma once

#include <array>
#include <vector>

#include "fs/protocol/trash_record.h"
#include "net/rpc/rpc.h"

// Replies that several RPCs share. ChangeTraits, in traits.h, explains retimed().

namespace rdmafs::fs {

/// The reply of an RPC that reads a file's attributes.
struct Described : Attributes {
  bool delegated = false;

  static auto fields(auto& m) {
    return std::tuple_cat(Attributes::fields(m), std::tie(m.delegated));
  }
};

/// The reply of an RPC that changed one file.
struct Changed {
  Attributes attributes;
  WriteVerifier verifier = 0;
  /// How many bytes were written. Fewer than asked means that the next write would fail.
  uint64_t bytes = 0;
  /// For a striped file, one entry for each object that was written.
  std::vector<GroupVerifier> objects;
  /// For an object, its version after the write; see ObjectMark.
  uint64_t version = 0;

  [[nodiscard]] std::array<Attributes, 1> retimed() const { return {attributes}; }
  static auto fields(auto& m) {
    return std::tie(m.attributes, m.verifier, m.bytes, m.objects, m.version);
  }
};

/// The reply of an RPC that added or removed one name.
struct Relinked {
  Attributes file;
  Attributes parent;
  /// For a file that has just been made.
  bool delegated = false;
  /// For a name that has gone into the trash.
  std::optional<TrashPlace> trashed;

  [[nodiscard]] std::array<Attributes, 1> retimed() const { return {parent}; }
  static auto fields(auto& m) { return std::tie(m.file, m.parent, m.delegated, m.trashed); }
};

/// A reply that has only a payload.
struct Bytes : Empty {
  Buffer payload;
};

/// The reply of an RPC that reports only success or failure.
inline Result<Empty> as_reply(const Result<>& outcome) {
  return outcome ? Result<Empty>() : propagate(outcome);
}

/// Decodes a payload that is a vector. The count is checked first, since an empty item takes one
/// byte on the wire and may take hundreds in memory.
template <class T>
Result<std::vector<T>> decode_at_most(size_t most, std::string_view bytes) {
  if (decode<uint64_t>(bytes).value_or(0) > most) return malformed();
  return decode<std::vector<T>>(bytes);
}

}  // namespace rdmafs::fs
