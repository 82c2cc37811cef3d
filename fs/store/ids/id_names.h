#pragma once

#include <fmt/core.h>

#include <charconv>
#include <optional>
#include <string>

#include "fs/protocol/trash_record.h"

// The names in .rdmafs of orphans and objects, which have none in the tree.

namespace rdmafs::fs {

/// Objects are spread over this many directories.
constexpr uint32_t kObjectShards = 256;
constexpr const char* kTrashDirectory = "trash";

inline std::string id_name(FileId id) { return fmt::format("{:016x}", number(id)); }

inline std::optional<FileId> parse_id_name(const std::string& name) {
  uint64_t id = 0;
  std::from_chars(name.data(), name.data() + name.size(), id, 16);
  return name == id_name(FileId{id}) ? std::optional(FileId{id}) : std::nullopt;
}

inline std::string shard_path(uint64_t shard) {
  return fmt::format("objects/{:02x}", shard % kObjectShards);
}

/// An object is named after its file and its series.
inline std::string object_name(FileId object) {
  return id_name(FileId{number(object) & ~kObjectBit});
}

inline std::string object_directory(FileId object) {
  return is_trash_log(object) ? kTrashDirectory : shard_path(number(object));
}

inline std::string object_path(FileId object) {
  return object_directory(object) + "/" + object_name(object);
}

}  // namespace rdmafs::fs
