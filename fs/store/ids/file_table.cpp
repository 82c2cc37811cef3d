#include "fs/store/ids/file_table.h"

#include <filesystem>

#include "fs/store/format/stripe_labels.h"
#include "fs/store/format/subvolume_labels.h"
#include "fs/store/ids/id_names.h"
#include "fs/store/ids/rebuild.h"
#include "net/base/rare.h"
#include "net/base/text.h"

namespace rdmafs::fs {
namespace {

constexpr size_t kChangeCounters = 1 << 18;
constexpr const char* kIndexFile = "index";

}  // namespace

FileTable::FileTable(const BrickDirectory& directory, Superblock& superblock, OpenFiles& open_files,
                     const Log& log)
    : directory_(directory),
      superblock_(superblock),
      open_files_(open_files),
      log_(log),
      labels_(directory),
      unsynced_(directory.host()),
      changes_(kChangeCounters) {}

Result<> FileTable::load() {
  if (auto kept = check_labels_were_kept(); !kept) return kept;
  if (auto opened = open_index(); !opened) return propagate(opened, ".rdmafs/index");
  return intents_.load(directory_.private_directory(),
                       [this](const Intent& intent) { return finish_creation(intent); });
}

// Without its attributes, a plain volume only gets new ids. A striped one has lost its layouts.
Result<> FileTable::check_labels_were_kept() {
  const auto top = directory_.top().find(".");
  const auto id = top ? labels_.read(*top) : Result<FileId>(propagate(top));
  const bool were_kept = id == FileId::kRoot && !superblock_.lost_attributes();
  if (!id || were_kept || !superblock_.has_run_before()) return without_value(id);
  if (directory_.is_mirrored()) return superblock_.set_corrupt(true);
  if (!directory_.is_striped()) return {};
  return fail(ENODATA,
              "it was copied or restored without its extended attributes, which large files need; "
              "do that again as root, with `rsync -aHAX --sparse` or `tar --xattrs "
              "--xattrs-include='*'`");
}

// The entry for the top is made last, so it shows that the rest are there. In a copy of the brick
// it leads elsewhere, as all the others do.
Result<> FileTable::open_index() {
  auto top = directory_.top().find(".");
  if (!top) return propagate(top);
  const auto top_handle = top->handle();
  const auto top_id = labels_.read(*top);
  if (!top_handle || !top_id) return top_id ? propagate(top_handle) : propagate(top_id);
  mount_ = top_handle->mount;
  const LocalFile& folder = directory_.private_directory();
  private_handle_ = folder.handle().value_or(DiskHandle()).bytes;
  if (!superblock_.lost_writes() && !superblock_.is_copy() && *top_id == FileId::kRoot) {
    auto index = folder.open_index(kIndexFile);
    const auto entry = index ? (*index)->find(FileId::kRoot) : std::nullopt;
    if (entry && entry->bytes == top_handle->bytes) {
      index_ = std::move(*index);
      return superblock_.begin_run();
    }
  }
  Result<> gone = folder.unlink(kIndexFile);
  if (gone) gone = folder.sync();
  if (is_out_of_room(gone.code()))
    return fail(gone.code(), "the disk is too full even to remove it; make room");
  if (!gone && gone.code() != ENOENT) return gone;
  if (auto begun = superblock_.begin_run(); !begun) return begun;
  auto index = folder.open_index(kIndexFile);
  if (!index) return propagate(index);
  index_ = std::move(*index);

  // A directory that was never served has no ids to find.
  if (*top_id != FileId::kRoot) return label(*top, FileId::kRoot);
  const auto has_twins = rebuild_index(directory_, labels_, *index_, superblock_, log_);
  if (!has_twins) return propagate(has_twins);
  const bool has_lost_hard_links = *has_twins && superblock_.is_copy();
  if (has_lost_hard_links && directory_.is_mirrored()) {
    if (auto noted = superblock_.set_corrupt(true); !noted) return noted;
  }
  // Labelling it again would move its change time, which looks like a change from outside.
  return index_->put(FileId::kRoot, *top_handle);
}

Result<> FileTable::finish_creation(const Intent& intent) {
  // After a power cut the record may be any old one, and its file was never promised to last.
  if (superblock_.lost_writes()) return {};
  const auto parent = open(intent.name.parent);
  const auto file = parent ? (*parent)->find(intent.name.text) : propagate(parent);
  const auto id = file ? labels_.read(*file) : Result<FileId>(propagate(file));
  if (is_inconclusive(id.code())) {
    return fail(id.code(),
                "cannot finish making the file '{}': {}; if that lasts, remove .rdmafs/intent",
                printable(intent.name.text), id.error().text());
  }
  if (!id || (*id != FileId::kNone && *id != intent.id)) return {};
  rare<"a restart finishes a creation">();
  return label(*file, intent.id);
}

std::optional<File> FileTable::cached(FileId id) {
  FilePtr file = cache_.find(id);
  if (!file) return std::nullopt;
  return File{id, std::move(file)};
}

std::string FileTable::name_of(FileId id) {
  const auto file = cached(id);
  return file ? fs::name_of(*file->local, id) : name_by_number(id);
}

Result<File> FileTable::open(FileId id) {
  if (auto file = cached(id)) return std::move(*file);
  auto local = is_object(id) ? open_object(id) : open_indexed(id);
  if (!local) return propagate(local);
  File file{id, std::make_shared<LocalFile>(std::move(*local))};
  cache_.insert(id, file.local);
  return file;
}

Result<LocalFile> FileTable::open_object(FileId id) const {
  auto object =
      directory_.private_directory().open(object_path(id), O_RDWR | O_NOFOLLOW | O_NOATIME);
  if (object.code() == ENOENT) return fail(ESTALE);
  return object;
}

bool FileTable::is_indexed(FileId id, const LocalFile& file) {
  const auto handle = file.handle();
  const auto leads_there = [&] {
    const auto indexed = index_->find(id);
    return handle && indexed && indexed->bytes == handle->bytes;
  };
  if (leads_there()) return true;
  creating_.await_holders();  // It may be about to be entered.
  const std::lock_guard lock(labelling_);
  return leads_there();
}

Result<LocalFile> FileTable::open_indexed(FileId id) {
  const auto handle = index_->find(id);
  if (!handle) return fail(ESTALE);
  const FilePtr held = open_files_.held(id);
  // Opening by handle costs a fraction of reopening, but no handle leads to a file with no name.
  const auto open_with = [&](int flags) {
    return held ? held->reopen(flags) : directory_.top().open_by_handle(*handle, flags);
  };
  auto found = open_with(O_PATH);
  if (!found) return found;
  LocalFile file = std::move(*found);
  const auto status = file.status();
  if (!status) return propagate(status);
  if (!held && status->st_nlink == 0) return fail(ESTALE);

  if (auto opened = file.open_for_io(status->st_mode, open_with); !opened) return propagate(opened);
  const auto labelled = labels_.read(file);
  if (!labelled) return propagate(labelled);
  if (*labelled != id || (file.is_directory() && id != FileId::kRoot && !lies_inside(file))) {
    return fail(ESTALE);
  }
  return file;
}

// A handle follows its directory even when somebody on this host moves that out of the brick.
bool FileTable::lies_inside(const LocalFile& directory) const {
  const auto path = directory.path();
  if (!path) return path.code() == ENAMETOOLONG;
  const auto starts_at = [&](const std::string& top) {
    return top == "/" || (path->starts_with(top) && (*path)[top.size()] == '/');
  };
  return starts_at(directory_.path()) ||
         starts_at(directory_.top().path().value_or(directory_.path()));
}

Result<File> FileTable::find(const File& directory, const std::string& name) {
  auto local = directory->find(name);
  if (!local) return propagate(local);
  const auto id = identify(directory, *local);
  if (!id) return propagate(id);
  return File{*id, std::make_shared<LocalFile>(std::move(*local))};
}

Result<FileId> FileTable::identify(const File& directory, const LocalFile& file) {
  const auto handle = file.handle();
  if (handle ? handle->mount != mount_ : handle.code() == EOPNOTSUPP) {
    return fail(EXDEV, "another filesystem is mounted there");
  }
  if (!handle) return propagate(handle);
  // On a filesystem that folds case, other spellings lead there too.
  if (handle->bytes == private_handle_) return fail(EPERM);
  const auto status = file.status();
  const auto seen = status ? cached_info(*status) : std::nullopt;
  auto id = seen ? seen->id : labels_.read(file);
  if (!id) return id;
  const auto indexed = index_->find(*id);
  if (indexed && indexed->bytes == handle->bytes && !crosses_homes(directory.id, *id)) return id;
  const auto created = creating_.lock(directory.id);
  return settle_identity(directory.id, file, *handle);
}

// A file that was copied here from another group's brick, with its attributes, has an id that would
// send clients there. It counts as having none.
Result<FileId> FileTable::read_id_in(FileId directory, const LocalFile& file) {
  auto id = labels_.read(file);
  const bool may_be_root = directory == FileId::kRoot && directory_.group() != 0;
  if (!id || may_be_root || home_of(*id) == home_inside(directory)) return id;
  const auto volume = directory_.definition();
  if (!directory_.is_junction(*id) || (volume && home_of(*id) >= volume->groups.size()))
    return FileId::kNone;
  const auto status = file.status();
  if (!status) return propagate(status);
  const auto is_copy = S_ISDIR(status->st_mode) ? is_part_of_subvolume(file) : true;
  if (!is_copy) return propagate(is_copy);
  return *is_copy ? FileId::kNone : *id;
}

Result<FileId> FileTable::settle_identity(FileId directory, const LocalFile& file,
                                          const DiskHandle& handle) {
  const std::lock_guard lock(labelling_);
  const auto status = file.status();
  if (!status) return propagate(status);
  if (status->st_nlink == 0) return fail(ESTALE);
  auto id = read_id_in(directory, file);  // Again: whoever held the lock may have labelled it.
  if (!id) return id;
  const auto indexed = index_->find(*id);
  if (indexed && indexed->bytes == handle.bytes) return id;

  const auto holder = open_indexed(*id);
  if (!holder && holder.code() != ESTALE) return propagate(holder);
  if (*id > FileId::kRoot && !holder) {
    if (auto retired = superblock_.retire_id(*id); !retired) return propagate(retired);
    const auto stored = index_->put(*id, handle);
    cache_.erase(*id);
    count_change(*id);
    return stored ? id : propagate(stored);
  }
  auto fresh = superblock_.take_ids(home_inside(directory), 1);
  if (!fresh) return fresh;
  const auto labelled = label(file, *fresh);
  if (labelled.code() == EPERM) {
    return fail(EPERM,
                "a file on the brick is immutable, so it cannot be given an id; use chattr -ia");
  }
  return labelled ? fresh : propagate(labelled);
}

Result<> FileTable::label(const LocalFile& file, FileId id) {
  const auto handle = file.handle();
  if (!handle) return propagate(handle);
  const Result<> written = labels_.write(file, id);
  return written ? index_->put(id, *handle) : written;
}

Result<File> FileTable::create(const File& directory, const std::string& name, FileId id,
                               const std::function<Result<LocalFile>()>& make) {
  const auto lock = creating_.lock(directory.id);
  const auto claim = intents_.record({{directory.id, name}, id});
  if (!claim) return propagate(claim);
  auto local = make();
  const Result<> labelled = local ? label(*local, id) : propagate(local);
  // A file that can be neither labelled nor removed keeps its intent, for a restart to act on.
  if (local && !labelled && !directory->unlink(name) && !directory->unlink(name, AT_REMOVEDIR))
    return propagate(labelled);
  intents_.clear(*claim);
  if (!labelled) return propagate(labelled);

  File file{id, std::make_shared<LocalFile>(std::move(*local))};
  if (file->is_regular()) cache_.insert(id, file.local);
  return file;
}

void FileTable::forget(const File& file) {
  constexpr size_t kMostWaiting = 128;
  constexpr blkcnt_t kSmallBlocks = 512;
  cache_.erase(file.id);
  unsynced_.release(file.id);
  if (file.local) labels_.forget(*file.local);
  const auto status = file.local ? file->status() : fail(ESTALE);
  if (status && status->st_blocks <= kSmallBlocks) {
    const std::lock_guard lock(disposing_);
    if (gone_.size() < kMostWaiting) {
      gone_.push_back(file);
      gone_is_empty_ = false;
      return;
    }
  }
  index_->erase({&file.id, 1});
}

void FileTable::dispose() {
  std::vector<File> gone;
  {
    const std::lock_guard lock(disposing_);
    gone.swap(gone_);
    gone_is_empty_ = true;
  }
  std::vector<FileId> ids;
  ids.reserve(gone.size());
  for (const File& file : gone) ids.push_back(file.id);
  if (!ids.empty()) index_->erase(ids);
}

// The counter moves after a change and is read before the attributes. So a client that sees a
// counter has seen all that it counts.
Result<Attributes> FileTable::attributes(const File& file) {
  return describe(file, counter(file.id));
}

std::optional<Attributes> FileTable::recall(const File& directory, const LocalEntry& entry) {
  const auto seen = inode_info_.find(entry.inode);
  if (!seen || seen->change != counter(seen->id) || (seen->xattr_kinds & kHasLayout) != 0)
    return std::nullopt;
  const auto status = directory->status(entry.name);
  if (!status || status->st_ino != entry.inode || status->st_dev != seen->device ||
      Time::from(status->st_ctim) != seen->ctime || seen->change != counter(seen->id)) {
    return std::nullopt;
  }
  Attributes attributes = to_attributes(*status);
  attributes.id = seen->id;
  attributes.change = superblock_.first_change() + seen->change;
  attributes.xattr_kinds = seen->xattr_kinds;
  return attributes;
}

Result<Attributes> FileTable::changed(const File& file) {
  return describe(file, count_change(file.id));
}

std::optional<InodeInfoCache::Info> FileTable::cached_info(const struct stat& status) {
  const auto seen = inode_info_.find(status.st_ino);
  const bool holds = seen && seen->device == status.st_dev &&
                     seen->ctime == Time::from(status.st_ctim) && seen->change == counter(seen->id);
  return holds ? seen : std::nullopt;
}

Result<Attributes> FileTable::describe(const File& file, uint64_t change) {
  const auto status = file->status();
  if (!status) return propagate(status);
  Attributes attributes = to_attributes(*status);
  if (open_files_.is_orphan(file.id)) {
    attributes.links = 0;
  } else if (attributes.links == 0) {
    return fail(ESTALE);
  }
  const auto seen = cached_info(*status);
  const auto kinds = seen && seen->id == file.id ? seen->xattr_kinds : file->xattr_kinds();
  if (!kinds) return propagate(kinds);
  inode_info_.put({status->st_ino, file.id, change, attributes.ctime, *kinds, status->st_dev});
  attributes.id = file.id;
  attributes.change = superblock_.first_change() + change;
  attributes.xattr_kinds = *kinds & ~kHasLayout;
  if ((*kinds & kHasLayout) != 0) {
    const auto layout = read_layout(*file.local, file.id).value_or(std::nullopt);
    if (layout) attributes.blocks += layout->blocks();
  }
  // The private directory does not count.
  if (file.id == FileId::kRoot && attributes.links > 2) --attributes.links;
  return attributes;
}

}  // namespace rdmafs::fs
