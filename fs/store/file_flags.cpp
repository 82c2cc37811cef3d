#include "fs/store/file_flags.h"

namespace rdmafs::fs {
namespace {

/// An empty file in .rdmafs.
constexpr const char* kFlagsMarker = "has-flags";

}  // namespace

FileFlags::FileFlags(const BrickDirectory& directory, FileTable& files, Contents& contents)
    : directory_(directory),
      files_(files),
      contents_(contents),
      are_in_use_(directory.private_directory().status(kFlagsMarker).has_value()) {}

Result<> FileFlags::note_in_use() {
  if (are_in_use_) return {};
  auto noted = directory_.private_directory().write_file(kFlagsMarker, "", IfExists::kReplace);
  if (noted) are_in_use_ = true;
  return noted;
}

Result<SetFlags::Reply> FileFlags::handle(const SetFlags::Request& request) {
  if (directory_.level() < 2)
    return fail(EOPNOTSUPP, "chattr needs level 2; see `rdmafs volume upgrade --help`");
  if (is_object(request.file) || (request.flags & ~kEither) != 0) return fail(EINVAL);
  if (auto noted = note_in_use(); !noted) return propagate(noted);
  return contents_.change_attributes(request.file, [&](const File& file) -> Result<uint64_t> {
    if (!file->is_regular() && !file->is_directory()) return fail(EINVAL);
    Result<> done;
    for (const auto& [flag, name] : kFlagXattrs) {
      if (done)
        done =
            (request.flags & flag) != 0 ? file->set_xattr(name, "", 0) : file->remove_xattr(name);
      if (done.code() == ENODATA) done = {};
    }
    return no_bytes(done);
  });
}

bool FileFlags::has(FileId file, uint8_t flags) {
  if (is_object(file) || file == FileId::kNone) return false;
  const auto opened = files_.open(file);
  return opened && (files_.attributes(*opened).value_or(Attributes()).flags() & flags) != 0;
}

// An append-only file may be touched, and lose its set-id bits.
bool FileFlags::is_forbidden(const SetAttributes::Request& request) {
  AttributeChanges rest = request.changes;
  for (std::optional<Time>* time : {&rest.atime, &rest.mtime}) {
    if (*time && (*time)->nanoseconds == UTIME_NOW) time->reset();
  }
  return has(request.file, rest == AttributeChanges() ? uint8_t{kImmutable} : kEither);
}

bool FileFlags::is_forbidden(const Rename::Request& request) {
  const FileId replaced = request.replaced.value_or(FileId::kNone);
  return has(request.expected, kEither) || has(request.from.parent, kEither) ||
         has(replaced, kEither) ||
         has(request.to.parent, replaced == FileId::kNone ? uint8_t{kImmutable} : kEither);
}

}  // namespace rdmafs::fs
