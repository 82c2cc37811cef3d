#include "fs/store/store.h"

namespace rdmafs::fs {

Store::Store(BrickDirectory held, std::unique_ptr<Ledger> loaded, Fd orphans, const Log& log)
    : directory(std::move(held)),
      ledger(std::move(loaded)),
      open_files(std::move(orphans)),
      files(directory, *ledger, open_files, log),
      tree(files, open_files, *ledger),
      contents(files, open_files, *ledger, log) {}

Result<std::unique_ptr<Store>> Store::open(const std::string& path, const std::string& volume,
                                           const Log& log) {
  ::umask(0);
  auto directory = BrickDirectory::open(path, volume);
  if (!directory) return propagate(directory);
  const std::string context = "cannot serve " + path;
  auto ledger = Ledger::open(*directory);
  if (!ledger) return propagate(ledger, context);
  auto orphans = directory->open_private("orphans");
  if (!orphans) return propagate(orphans, context);

  auto store =
      std::make_unique<Store>(std::move(*directory), std::move(*ledger), std::move(*orphans), log);
  Result<> loaded = store->open_files.load();
  if (loaded) loaded = store->files.load();
  if (!loaded) return propagate(loaded, context);
  return store;
}

Result<> Store::close() {
  files.dispose();
  if (::syncfs(directory.top()) == 0) return ledger->note_clean_stop();
  const Failure failure = fail_errno("the disk under {} failed to store data", directory.path());
  std::ignore = ledger->note_lost_writes();
  return failure;
}

}  // namespace rdmafs::fs
