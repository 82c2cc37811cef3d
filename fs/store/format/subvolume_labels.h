#pragma once

#include "fs/protocol/subvolume_rpcs.h"
#include "fs/store/disk/local_file.h"

// The extended attributes of subvolumes. Calls block.

namespace rdmafs::fs {

constexpr const char* kDeclarationXattr = "trusted.rdmafs.subvolume";
/// The name is short, so that an ext4 inode has room for it beside the id.
constexpr const char* kSubvolumeLabelXattr = "trusted.rdmafs.in";

/// On a subvolume's root. It is the same on every copy.
struct Declaration {
  uint32_t nonce = 0;
  Usage limit{kNoLimit, kNoLimit};

  static auto fields(auto& m) { return std::tie(m.nonce, m.limit); }
};

/// On each file below the root. Each copy writes its own. The nonce tells it from one that is left
/// from a declaration which a crash has undone.
struct SubvolumeLabel {
  FileId root{};
  uint32_t nonce = 0;

  bool operator==(const SubvolumeLabel&) const = default;
  static auto fields(auto& m) { return std::tie(m.root, m.nonce); }
};

/// Empty if the file has none, or one that is damaged.
template <class Record>
Result<std::optional<Record>> read_xattr_record(const LocalFile& file, const char* name) {
  const auto bytes = file.get_xattr(name);
  if (!bytes && bytes.code() != ENODATA) return propagate(bytes);
  const auto record = decode<Record>(bytes.value_or(""));
  return record ? std::optional(*record) : std::nullopt;
}

inline Result<std::optional<Declaration>> read_declaration(const LocalFile& directory) {
  return read_xattr_record<Declaration>(directory, kDeclarationXattr);
}

inline Result<std::optional<SubvolumeLabel>> read_subvolume_label(const LocalFile& file) {
  return read_xattr_record<SubvolumeLabel>(file, kSubvolumeLabelXattr);
}

/// Whether the file has a declaration or a label, even one that is out of date.
inline Result<bool> is_part_of_subvolume(const LocalFile& file) {
  const auto declaration = read_declaration(file);
  const auto label = declaration ? read_subvolume_label(file) : propagate(declaration);
  if (!label) return propagate(label);
  return *declaration || *label;
}

inline Result<> write_subvolume_label(const LocalFile& file, const SubvolumeLabel& label) {
  return file.set_xattr(kSubvolumeLabelXattr, encode(label), 0);
}

/// What a file that has a name counts for.
inline Usage usage_of(const struct stat& status) {
  return {S_ISREG(status.st_mode) ? static_cast<uint64_t>(status.st_size) : 0, 1};
}

}  // namespace rdmafs::fs
