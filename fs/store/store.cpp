#include "fs/store/store.h"

namespace rdmafs::fs {

Store::Store(std::unique_ptr<BrickDirectory> held, std::unique_ptr<Superblock> loaded,
             LocalFile orphans, LocalFile client_records, const Log& log)
    : directory(std::move(held)),
      superblock(std::move(loaded)),
      open_files(*directory, std::move(orphans)),
      files(*directory, *superblock, open_files, log),
      guard(*directory),
      subvolumes(*directory, *superblock, files, open_files, name_locks, log),
      digests(*directory),
      trash(*directory, files),
      tree(*directory, files, open_files, subvolumes, trash, name_locks, *superblock,
           deferred_closes),
      contents(*directory, files, open_files, guard, subvolumes, digests, *superblock, log),
      flags(*directory, files, contents),
      layouts(*directory, files, guard, subvolumes, contents),
      objects(*directory, files, guard, contents, *superblock, deferred_closes),
      moves(*directory, files, guard, layouts),
      clients(std::move(client_records)),
      view_file(*directory),
      freeze(*directory, *superblock),
      log_(log) {}

Result<std::unique_ptr<Store>> Store::open(Host& host, const std::string& path,
                                           const std::string& volume, const Log& log) {
  auto directory = BrickDirectory::open(host, path, volume);
  if (!directory) return propagate(directory);
  const std::string context = "cannot serve " + path;
  auto superblock = Superblock::open(**directory);
  if (!superblock) return propagate(superblock, context);
  auto orphans = (*directory)->open_private("orphans");
  if (!orphans) return propagate(orphans, context);
  auto clients = (*directory)->open_private("clients");
  if (!clients) return propagate(clients, context);

  auto store = std::make_unique<Store>(std::move(*directory), std::move(*superblock),
                                       std::move(*orphans), std::move(*clients), log);
  Result<> loaded = store->open_files.load();
  if (loaded) loaded = store->files.load();
  if (loaded) loaded = store->subvolumes.load();
  if (loaded) loaded = store->digests.load();
  if (!loaded) return propagate(loaded, context);
  return store;
}

Result<> Store::sync() const {
  const auto synced = directory->top().sync(SyncScope::kFilesystem);
  if (synced) return {};
  std::ignore = superblock->note_lost_writes();
  return propagate(synced,
                   fmt::format("the disk under {} failed to store data", directory->path()));
}

void Store::sync_if_changed() {
  const auto held = files.unsynced().take();
  if (!held) return;
  if (const auto synced = sync(); !synced)
    log_.error("{}; check the disk and the kernel's log", synced.error().text());
}

void Store::check_disk(bool writing) {
  const auto probed = directory->probe(writing);
  if ((probed.code() != EIO && probed.code() != EROFS) || has_shut_down_.exchange(true)) return;
  std::ignore = superblock->note_lost_writes();
  log_.error(
      "the filesystem under {} has shut down: {}; stop this brick, check the disk, and mount it "
      "again",
      directory->path(), probed.error().text());
}

Result<> Store::close() {
  files.dispose();
  deferred_closes.clear();
  subvolumes.accounts().flush(true);
  if (auto synced = sync(); !synced) return synced;
  subvolumes.accounts().free_dropped();
  return superblock->note_clean_stop();
}

}  // namespace rdmafs::fs
