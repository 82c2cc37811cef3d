#include "fs/store/subvolume/subvolumes.h"

namespace rdmafs::fs {

Result<> Subvolumes::load() {
  const auto loaded = accounts_.load();
  are_in_use_ = accounts_.size() > 0;
  return loaded ? loaded : propagate(loaded, ".rdmafs/usage");
}

// ---- Declaring

void Subvolumes::begin_counting() {
  are_in_use_ = true;
  const std::lock_guard lock(uncounted_changes_);  // Those that are under way end first.
}

Result<> Subvolumes::open_account(const File& root, const Declaration& declaration) {
  begin_counting();
  const auto path = path_of(root);
  if (!path) return propagate(path);
  auto declared = accounts_.declare(root.id, declaration);
  accounts_.set_path(root.id, *path);
  return declared;
}

Result<> Subvolumes::check_none_below(const File& directory) {
  bool is_empty = true;
  auto listed = directory->list(0, [&](const LocalEntry& /*entry*/) { return is_empty = false; });
  if (!listed || is_empty) return listed;
  refresh_paths();
  const auto path = path_of(directory);
  if (!path) return propagate(path);
  if (path->empty()) return fail(ENAMETOOLONG);
  for (const Subvolume& other : accounts_.list()) {
    if (other.path.starts_with(*path + "/"))
      return fail(EINVAL, "it holds the subvolume {:.1000}, and they do not nest", other.path);
  }
  return {};
}

// `where` is the new root, or its parent.
Result<> Subvolumes::check_may_add(const File& where, FileId root) {
  if (directory_.level() < 2)
    return fail(EOPNOTSUPP, "subvolumes need level 2; see `rdmafs volume upgrade --help`");
  if (accounts_.size() >= kMaxSubvolumes)
    return fail(EMLINK, "a volume has at most {} subvolumes", kMaxSubvolumes);
  const auto around = around_entries(where);
  if (!around) return propagate(around);
  if (*around && (*around)->root != root)
    return fail(EINVAL, "it lies inside another subvolume, and they do not nest");
  return {};
}

Result<> Subvolumes::check_new(const File& directory, const SetSubvolume::Request& request) {
  if (!request.nonce) return fail(EINVAL, "it is not a subvolume; see `rdmafs subvolume list`");
  if (directory.id == FileId::kRoot) return fail(EINVAL, "it is the volume's top");
  const auto allowed = check_may_add(directory, directory.id);
  return allowed ? check_none_below(directory) : allowed;
}

// As below, the account comes first.
Result<File> Subvolumes::add_junction(const File& parent, FileId id,
                                      const std::function<Result<File>()>& create) {
  if (auto fit = enforces_ ? check_may_add(parent, id) : Result<>(); !fit) return propagate(fit);
  begin_counting();
  if (auto declared = accounts_.declare(id, {}); !declared) return propagate(declared);
  auto junction = create();
  const auto path = junction ? path_of(*junction) : propagate(junction);
  if (path) {
    accounts_.set_path(id, *path);
  } else {
    paths_are_stale_ = true;
  }
  return junction;
}

// The account comes first. If the declaration does not follow, the account's walk finds that out.
Result<SetSubvolume::Reply> Subvolumes::handle(const SetSubvolume::Request& request) {
  if (directory_.is_junction(request.file)) return fail(EINVAL, "its home is another group");
  const auto lock = name_locks_.lock(request.file);
  const auto root = files_.open(request.file);
  if (!root) return propagate(root);
  if (!(*root)->is_directory()) return fail(ENOTDIR);
  const auto present = read_declaration(*root->local);
  if (!present) return propagate(present);
  if (auto fit = enforces_ && !*present ? check_new(*root, request) : Result<>(); !fit)
    return propagate(fit);

  Declaration wanted = present->value_or(Declaration{request.nonce.value_or(0)});
  const SubvolumeLabel label{root->id, wanted.nonce};
  Result<> done = open_account(*root, wanted);
  if (done) done = accounts_.begin_change(label, {}, false);
  if (!done) return propagate(done);
  wanted.limit = {request.most_bytes.value_or(wanted.limit.bytes),
                  request.most_files.value_or(wanted.limit.files)};
  done = (*root)->set_xattr(kDeclarationXattr, encode(wanted), 0);
  if (done) done = accounts_.declare(root->id, wanted);
  accounts_.end_change(label, {}, done ? std::optional(Accounts::Effect()) : std::nullopt);
  const auto attributes = done ? files_.changed(*root) : propagate(done);
  if (!attributes) return propagate(attributes);
  return Changed{*attributes};
}

// ---- Showing

Result<std::string> Subvolumes::path_of(const File& directory) {
  const auto top = directory_.top().path();
  const auto path = top ? directory->path() : top;
  if (!path) return path.code() == ENAMETOOLONG ? std::string() : path;
  return path->substr(*top == "/" ? 0 : std::min(top->size(), path->size()));
}

void Subvolumes::refresh_paths() {
  const std::lock_guard serial(refreshing_);
  if (!paths_are_stale_.exchange(false)) return;
  for (const Subvolume& subvolume : accounts_.list()) {
    const auto root = files_.open(subvolume.root);
    const auto path = root ? path_of(*root) : propagate(root);
    if (path) accounts_.set_path(subvolume.root, *path);
    if (path.code() == ESTALE) std::ignore = accounts_.doubt(subvolume.root);
    if (is_inconclusive(path.code())) paths_are_stale_ = true;
  }
}

Result<ListSubvolumes::Reply> Subvolumes::handle(const ListSubvolumes::Request& request) {
  refresh_paths();
  const size_t count = std::min(request.count, ListSubvolumes::kMaxAtOnce);
  return Bytes{{}, Buffer::copy_of(encode(accounts_.list(request.first, count)))};
}

GetSpace::Reply Subvolumes::narrow(GetSpace::Reply space, FileId file) {
  const auto found = files_.open(file);
  if (!found) return space;
  const Inside inside = around(*found).value_or(std::nullopt);
  const auto account = inside ? accounts_.describe(inside->root) : std::nullopt;
  if (!account) return space;
  const Usage limit = account->limit;
  const Usage left = limit - account->used;
  if (limit.bytes != kNoLimit) {
    space.total_bytes = limit.bytes;
    space.free_bytes = left.bytes;
    space.available_bytes = std::min(space.available_bytes, left.bytes);
  }
  if (limit.files != kNoLimit) {
    space.total_files = limit.files;
    space.free_files = left.files;
  }
  return space;
}

// ---- Work in the background

void Subvolumes::tidy() {
  if (!are_in_use_) return;
  accounts_.flush(false);
  refresh_paths();
}

Result<> Subvolumes::doubt(FileId directory) {
  const auto lock = name_locks_.lock(directory);
  const auto root = files_.open(directory);
  const auto declaration = root ? declaration_of(directory_, *root) : propagate(root);
  if (!declaration || !*declaration) return without_value(declaration);
  const auto opened = open_account(*root, **declaration);
  return opened ? accounts_.doubt(directory) : opened;
}

Result<> Subvolumes::begin_heal() {
  enforces_ = false;
  is_being_healed_ = true;
  for (const Subvolume& subvolume : accounts_.list()) {
    auto doubted = accounts_.doubt(subvolume.root);
    if (!doubted && !is_out_of_room(doubted.code())) return doubted;
  }
  return {};
}

void Subvolumes::end_heal() {
  if (!is_being_healed_) return;
  accounts_.restart_walks();
  paths_are_stale_ = true;
  is_being_healed_ = false;
}

}  // namespace rdmafs::fs
