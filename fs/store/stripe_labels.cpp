#include "fs/store/stripe_labels.h"

#include "net/codec.h"

namespace rdmafs::fs {

Result<std::optional<Layout>> read_layout(const LocalFile& file, FileId id) {
  const auto bytes = file.get_xattr(kLayoutXattr);
  if (bytes.code() == ENODATA) return std::nullopt;
  if (!bytes) return propagate(bytes);
  auto layout = decode<Layout>(*bytes);
  if (!layout || !layout->is_valid()) {
    return fail(EIO, "the layout of file {} is damaged, or from a later release", number(id));
  }
  if (layout->key != id) {
    return fail(EIO,
                "file {} was copied inside the brick from a striped file, and lacks its data; "
                "remove it, and copy through a mount",
                number(id));
  }
  return std::move(*layout);
}

Result<> write_layout(const LocalFile& file, const Layout& layout) {
  return file.set_xattr(kLayoutXattr, encode(layout), 0);
}

Result<Generation> read_generation(const LocalFile& object) {
  const auto bytes = object.get_xattr(kGenerationXattr);
  if (bytes.code() == ENODATA) return 0;
  if (!bytes) return propagate(bytes);
  return decode<Generation>(*bytes).value_or(0);
}

Result<> write_generation(const LocalFile& object, Generation generation) {
  return object.set_xattr(kGenerationXattr, encode(generation), 0);
}

}  // namespace rdmafs::fs
