#include "fs/store/subvolume/accounts.h"

#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

constexpr const char* kUsageFile = "usage";

}  // namespace

// ---- The file

Result<> Accounts::open_file() {
  if (file_) return {};
  auto file = RecordFile::open(directory_.private_directory(), kUsageFile);
  if (file) file_ = std::move(*file);
  return without_value(file);
}

Result<> Accounts::load() {
  const auto status = directory_.private_directory().status(kUsageFile);
  if (!status) return status.code() == ENOENT ? Result<>() : propagate(status);
  last_written_ = Time::from(status->st_mtim);
  if (auto opened = open_file(); !opened) return opened;
  const bool is_trusted = !superblock_.lost_writes() && !superblock_.is_copy();
  for (; record_count_ < status->st_size / RecordFile::kSectorBytes; ++record_count_) {
    const auto bytes = file_->read(record_count_);
    if (!bytes && bytes.code() != EBADMSG) return propagate(bytes);
    const auto record = decode<Record>(bytes.value_or(""));
    if (!record) {
      free_indexes_.push_back(record_count_);
      continue;
    }
    const bool is_new = accounts_.try_emplace(record->root, Account{*record, record_count_}).second;
    if (!is_new) dropped_indexes_.push_back(record_count_);
    if (is_new && is_trusted && record->exact_under == superblock_.verifier()) continue;
    rare<"a restart finds a subvolume's counts in doubt">();
    if (auto doubted = doubt(record->root); !doubted) return doubted;
  }
  return {};
}

Result<> Accounts::store_doubt(FileId root) {
  const std::lock_guard serial(writing_);
  std::unique_lock lock(mutex_);
  const auto found = accounts_.find(root);
  if (found == accounts_.end() || !found->second.record.exact_under) return {};
  Account account = found->second;
  unsettled_.insert(root);
  lock.unlock();
  account.record.exact_under.reset();
  if (auto written = file_->write(encode(account.record), account.index); !written) return written;
  lock.lock();
  found->second.record.exact_under.reset();
  return {};
}

// A change that begins meanwhile sees `exact_under`, and waits for `writing_`.
void Accounts::flush(bool is_last) {
  const std::lock_guard serial(writing_);
  std::vector<Account> changed;
  std::unique_lock lock(mutex_);
  std::erase_if(unsettled_, [&](FileId root) {
    Account& account = accounts_.at(root);
    const bool is_busy = std::exchange(account.has_changed, false) && !is_last;
    const bool is_exact = !is_busy && account.open_changes == 0 && !walks_.contains(root);
    if (is_exact) account.record.exact_under = superblock_.verifier();
    changed.push_back(account);
    if (!is_exact) changed.back().record.exact_under.reset();
    return is_exact;
  });
  lock.unlock();
  // A record that cannot be written stays in doubt, or is as exact as it was.
  for (const Account& account : changed)
    std::ignore = file_->write(encode(account.record), account.index);
}

void Accounts::free_dropped() {
  const std::lock_guard serial(writing_);
  for (const size_t index : std::exchange(dropped_indexes_, {}))
    std::ignore = file_->write("", index);
}

// ---- Accounts

Result<> Accounts::add(FileId root, const Declaration& declaration, std::string path) {
  const std::lock_guard serial(writing_);
  const Account account{{root, declaration},
                        free_indexes_.empty() ? record_count_ : free_indexes_.back(),
                        std::move(path)};
  Result<> stored = open_file();
  if (stored) stored = file_->write(encode(account.record), account.index);
  if (stored) stored = file_->sync();
  if (!stored) return propagate(stored);
  if (free_indexes_.empty()) {
    ++record_count_;
  } else {
    free_indexes_.pop_back();
  }
  const std::lock_guard lock(mutex_);
  accounts_[root] = account;
  start_walk(root);
  return {};
}

// The root's declaration is what lasts. The record has it only so that limits hold from the start.
void Accounts::set_limit(FileId root, Usage limit) {
  const std::lock_guard serial(writing_);
  std::unique_lock lock(mutex_);
  const auto found = accounts_.find(root);
  if (found == accounts_.end()) return;
  if (std::exchange(found->second.record.declaration.limit, limit) == limit) return;
  Account account = found->second;
  unsettled_.insert(root);
  lock.unlock();
  account.record.exact_under.reset();
  std::ignore = file_->write(encode(account.record), account.index);
}

Result<> Accounts::declare(FileId root, const Declaration& declaration) {
  if (is_live({root, declaration.nonce})) {
    set_limit(root, declaration.limit);
    return {};
  }
  const auto earlier = describe(root);
  drop(root);
  return add(root, declaration, earlier ? earlier->path : "");
}

// The record stays for now, since a power cut may bring the subvolume back.
void Accounts::drop(FileId root) {
  if (!find(root)) return;
  std::ignore = store_doubt(root);
  const std::lock_guard serial(writing_);
  const std::lock_guard lock(mutex_);
  if (const auto gone = accounts_.extract(root)) dropped_indexes_.push_back(gone.mapped().index);
  unsettled_.erase(root);
  end_walk(root);
}

Result<> Accounts::doubt(FileId root) {
  if (const std::lock_guard lock(mutex_); accounts_.contains(root)) start_walk(root);
  return store_doubt(root);
}

std::optional<Accounts::Label> Accounts::find(FileId root) const {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(root);
  if (found == accounts_.end()) return std::nullopt;
  return Label{root, found->second.record.declaration.nonce};
}

bool Accounts::is_being_adopted(const Label& label) const {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(label.root);
  return found != accounts_.end() && found->second.record.is_being_adopted;
}

size_t Accounts::size() const {
  const std::lock_guard lock(mutex_);
  return accounts_.size();
}

std::vector<Subvolume> Accounts::list(FileId first, size_t count) const {
  const std::lock_guard lock(mutex_);
  std::vector<Subvolume> all;
  for (auto next = accounts_.lower_bound(first); next != accounts_.end() && all.size() < count;
       ++next) {
    const Record& record = next->second.record;
    all.push_back({record.root, next->second.path, record.used, record.declaration.limit});
    if (const auto walk = walks_.find(record.root); walk != walks_.end())
      all.back().counted_files = walk->second.sum.files;
  }
  return all;
}

std::optional<Subvolume> Accounts::describe(FileId root) const {
  std::vector<Subvolume> listed = list(root, 1);
  if (listed.empty() || listed.front().root != root) return std::nullopt;
  return std::move(listed.front());
}

void Accounts::set_path(FileId root, std::string path) {
  const std::lock_guard lock(mutex_);
  if (const auto found = accounts_.find(root); found != accounts_.end())
    found->second.path = std::move(path);
}

// ---- Changes

Result<> Accounts::check_room(const Account& account, Usage more) {
  const Usage limit = account.record.declaration.limit;
  const Usage wanted = account.record.used + account.set_aside + more;
  const bool lacks_bytes = more.bytes > 0 && wanted.bytes > limit.bytes;
  if (!lacks_bytes && (more.files == 0 || wanted.files <= limit.files)) return {};
  return fail(EDQUOT,
              "a subvolume has reached its limit of {} {}; remove files, or see `rdmafs subvolume "
              "list` and `set`",
              lacks_bytes ? limit.bytes : limit.files, lacks_bytes ? "bytes" : "files");
}

Result<> Accounts::check_room(const Label& label, Usage more) const {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(label.root);
  return found == accounts_.end() ? Result<>() : check_room(found->second, more);
}

Result<> Accounts::begin_change(const Label& label, Usage more, bool enforces) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = accounts_.find(label.root);
    if (found == accounts_.end()) return {};
    Account& account = found->second;
    if (auto fits = enforces ? check_room(account, more) : Result<>(); !fits) return fits;
    account.set_aside = account.set_aside + more;
    ++account.open_changes;
    if (!account.record.exact_under) return {};
  }
  auto stored = store_doubt(label.root);
  if (stored || is_out_of_room(stored.code())) return {};  // Removing must work on a full disk.
  end_change(label, more, Effect());
  return stored;
}

void Accounts::end_change(const Label& label, Usage more, const std::optional<Effect>& effect) {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(label.root);
  if (found == accounts_.end() || found->second.open_changes == 0) return;
  Account& account = found->second;
  account.set_aside = account.set_aside - more;
  --account.open_changes;
  account.has_changed = true;
  if (!effect) return start_walk(label.root);
  // A sum that has overflowed cannot be subtracted from.
  if (account.record.used.bytes == UINT64_MAX && effect->after.bytes < effect->before.bytes)
    return start_walk(label.root);
  account.record.used = account.record.used + effect->after - effect->before;

  const auto walk = walks_.find(label.root);
  if (walk == walks_.end() || effect->before == effect->after) return;
  const FileId inode{effect->inode};
  if (effect->before.files == 0) walk->second.counted.insert(inode);
  if (!walk->second.counted.contains(inode)) return;
  walk->second.sum = walk->second.sum + effect->after - effect->before;
  if (effect->after.files == 0) walk->second.counted.erase(inode);
}

// ---- Walks

void Accounts::start_walk(FileId root) {
  walks_[root] = {++last_serial_};
  unsettled_.insert(root);
  has_walks_ = true;
}

void Accounts::restart_walks() {
  const std::lock_guard lock(mutex_);
  for (const auto& entry : accounts_) start_walk(entry.first);
}

void Accounts::end_walk(FileId root) {
  walks_.erase(root);
  has_walks_ = !walks_.empty();
}

Accounts::Walk* Accounts::find_walk(const WalkId& id) {
  const auto found = walks_.find(id.label.root);
  return found != walks_.end() && found->second.serial == id.serial ? &found->second : nullptr;
}

std::optional<Accounts::WalkId> Accounts::walk_of(FileId root) const {
  const std::lock_guard lock(mutex_);
  const auto found = walks_.find(root);
  if (found == walks_.end()) return std::nullopt;
  return WalkId{{root, accounts_.at(root).record.declaration.nonce}, found->second.serial};
}

std::optional<std::pair<Accounts::WalkId, Accounts::Place>> Accounts::next_place() {
  const std::lock_guard lock(mutex_);
  if (walks_.empty()) return std::nullopt;
  const auto next = walks_.upper_bound(last_walked_);
  const auto& [root, walk] = next == walks_.end() ? *walks_.begin() : *next;
  last_walked_ = root;
  const Label label{root, accounts_.at(root).record.declaration.nonce};
  return std::pair(WalkId{label, walk.serial}, walk.left.front());
}

void Accounts::enter(const WalkId& id, ino_t inode, Usage usage, bool is_newly_labelled,
                     std::optional<DiskHandle> directory) {
  const std::lock_guard lock(mutex_);
  Walk* walk = find_walk(id);
  if (walk == nullptr || !walk->counted.insert(FileId{inode})) return;
  walk->sum = walk->sum + usage;
  if (directory) walk->left.push_back({std::move(*directory)});
  Usage& estimate = accounts_.at(id.label.root).record.used;
  if (is_newly_labelled) estimate = estimate + usage;
}

void Accounts::leave_place(const WalkId& id, std::optional<uint64_t> position) {
  const std::lock_guard lock(mutex_);
  Walk* walk = find_walk(id);
  if (walk == nullptr) return;
  if (position) {
    walk->left.front().position = *position;
    return;
  }
  walk->left.pop_front();
  if (!walk->left.empty()) return;
  Record& record = accounts_.at(id.label.root).record;
  record.used = walk->sum;
  record.is_being_adopted = false;
  end_walk(id.label.root);
}

}  // namespace rdmafs::fs
