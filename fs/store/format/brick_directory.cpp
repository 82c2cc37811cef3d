#include "fs/store/format/brick_directory.h"

#include <sys/xattr.h>

#include <filesystem>

#include "fs/options/volume_address.h"
#include "fs/store/disk/id_index.h"
#include "fs/store/disk/local_file.h"
#include "fs/store/format/definition_file.h"
#include "net/rpc/key.h"

namespace rdmafs::fs {
namespace {

constexpr const char* kIdentityFile = "brick.toml";
constexpr const char* kDefinitionFile = "volume.toml";

Result<> check_level(const Definition& definition) {
  if (definition.level <= kNewestLevel) return {};
  return fail(EPROTONOSUPPORT,
              "the volume has level {}, newer than this release's {}; upgrade rdmafs",
              definition.level, kNewestLevel);
}

std::optional<std::string> enclosing_brick(const LocalFile& top, std::filesystem::path path) {
  while (path.has_relative_path()) {
    path = path.parent_path();
    if (top.status(path / kPrivateName / kIdentityFile)) return path;
  }
  return std::nullopt;
}

/// Opens the directory. If it is missing, it is first made, on stable storage.
Result<LocalFile> make_directory(const LocalFile& parent, const std::string& name) {
  const auto made = parent.make_node(name, S_IFDIR | 0700);
  if (!made && made.code() != EEXIST) return propagate(made);
  auto directory = parent.open(name, O_DIRECTORY | O_NOFOLLOW);
  if (!directory || !made) return directory;
  const auto above = directory->open("..", O_DIRECTORY);
  if (auto synced = above ? above->sync() : propagate(above); !synced) return propagate(synced);
  return directory;
}

}  // namespace

Result<std::unique_ptr<BrickDirectory>> BrickDirectory::open(Host& host, const std::string& path,
                                                             const std::string& volume) {
  auto directory = std::make_unique<BrickDirectory>(host);
  Result<> ready = directory->claim(path);
  if (ready) ready = directory->check_abilities();
  if (ready) ready = directory->load();
  if (ready && directory->id_ == Token()) ready = directory->initialise();
  if (ready && !volume.empty()) ready = directory->name_volume(volume);
  if (!ready) return propagate(ready, "cannot serve " + path);
  return directory;
}

Result<std::unique_ptr<BrickDirectory>> BrickDirectory::inspect(Host& host,
                                                                const std::string& path) {
  auto directory = std::make_unique<BrickDirectory>(host);
  Result<> ready = directory->claim(path);
  if (ready) ready = directory->load();
  if (ready && !directory->definition()) {
    ready = fail(EINVAL, "it is no brick of any volume; name the directory that holds .rdmafs");
  }
  if (!ready) return propagate(ready, "cannot read " + path);
  return directory;
}

Result<> BrickDirectory::claim(const std::string& path) {
  auto opened = LocalFile::open_directory(host_.disk(), path);
  if (!opened) {
    return fail(opened.code(), "{}; {}", opened.error().text(),
                opened.code() == ENOENT ? "create the directory, or mount the disk that holds it"
                                        : "name a directory, and run as root");
  }
  top_ = std::move(*opened);
  path_ = top_.path().value_or(path);
  if (!top_.lock()) {
    return fail(EBUSY,
                "another brick is already serving it; stop that one, or name another directory");
  }
  if (const auto outer = enclosing_brick(top_, path_)) {
    return fail(EBUSY, "it lies inside the brick {}; name a directory outside that one", *outer);
  }
  return {};
}

// Replacing an attribute that does not exist tests the right to set one, and changes nothing.
Result<> BrickDirectory::probe(bool writing) const {
  constexpr const char* kAbsent = "trusted.rdmafs.probe";
  const auto tried =
      writing ? top_.set_xattr(kAbsent, "", XATTR_REPLACE) : without_value(top_.get_xattr(kAbsent));
  return tried.code() == ENODATA ? Result<>() : tried;
}

Result<> BrickDirectory::check_abilities() const {
  if (const int code = probe(true).code(); code != 0) {
    return fail(code, "cannot set trusted.* attributes there: {}; {}", errno_text(code),
                code == EPERM || code == EACCES
                    ? "run the brick as root"
                    : "use a writable filesystem that has them, such as ext4 or XFS");
  }
  const auto handle = top_.handle();
  if (const auto opened = handle ? top_.open_by_handle(*handle) : propagate(handle); !opened) {
    return fail(opened.code(), "cannot open its files by handle: {}; {}", opened.error().text(),
                opened.code() == EPERM ? "give the brick CAP_DAC_READ_SEARCH"
                                       : "use a local filesystem such as ext4 or XFS");
  }
  return {};
}

Result<> BrickDirectory::load() {
  auto opened = top_.open(kPrivateName, O_DIRECTORY | O_NOFOLLOW);
  if (!opened) return opened.code() == ENOENT ? Result<>() : propagate(opened, kPrivateName);
  private_ = std::move(*opened);
  const auto read = [&](const char* name, auto parse) -> decltype(parse("")) {
    const auto text = private_.read_file(name, kMaxPayloadBytes);
    auto parsed = text ? parse(*text) : propagate(text);
    if (!parsed) return propagate(parsed, fmt::format("{}/{}", kPrivateName, name));
    return parsed;
  };
  const auto id = read(kIdentityFile, parse_identity);
  if (!id && id.code() != ENOENT) return propagate(id);
  id_ = id.value_or(Token());
  auto definition = read(kDefinitionFile, parse_definition);
  if (!definition) return definition.code() == ENOENT ? Result<>() : propagate(definition);
  if (!id) {
    return fail(ENOENT, "{}/{} is missing; write it anew, with this brick's id from {}",
                kPrivateName, kIdentityFile, kDefinitionFile);
  }
  if (auto known = check_level(*definition); !known) return known;
  publish(std::move(*definition));
  return {};
}

Result<> BrickDirectory::initialise() {
  auto made = make_directory(top(), kPrivateName);
  if (!made) return propagate(made, kPrivateName);
  private_ = std::move(*made);
  id_ = host_.token();
  return private_.write_file(kIdentityFile, identity_text(id_, 1), IfExists::kFail);
}

Result<> BrickDirectory::name_volume(const std::string& volume) {
  if (!definition_) return save(Definition::of_one_brick(host_.token(), volume, id_));
  if (definition_->name == volume) return {};
  return fail(EINVAL, "it belongs to the volume '{}'; give that name, or leave --volume out",
              definition_->name);
}

std::shared_ptr<const Definition> BrickDirectory::definition() const {
  const std::lock_guard lock(mutex_);
  return definition_;
}

Result<Adopt::Reply> BrickDirectory::handle(const Adopt::Request& request) {
  const auto offered = decode_definition(request.payload.view());
  if (!offered) return propagate(offered);
  const std::lock_guard serial(saving_);
  const auto present = definition();
  if (present && present->id == offered->id && present->version >= offered->version) return Empty();
  Result<> taken = check_fit(*offered);
  if (taken) taken = save(*offered);
  if (!taken) return propagate(taken);
  return Empty();
}

Result<> BrickDirectory::check_fit(const Definition& definition) const {
  if (auto known = check_level(definition); !known) return known;
  if (definition.level < level_)
    return fail(EINVAL, "a volume's level cannot fall; upgrade rdmafs where this was run");
  const auto group = definition.group_of(id_);
  if (const auto present = this->definition()) {
    if (present->id != definition.id) {
      return fail(EEXIST, "it belongs to the volume '{}'; use a blank brick", present->name);
    }
    if ((definition.level < 2 && definition.copies() != present->copies()) ||
        definition.groups.size() < present->groups.size() ||
        (group && group != present->group_of(id_))) {
      return fail(EINVAL, "bricks cannot leave their groups, nor groups their volume");
    }
    return {};
  }
  if (!group) return fail(EINVAL, "the volume does not name it");
  if (definition.groups.front().founder == id_) return {};
  const auto occupied = holds_files();
  if (!occupied) return propagate(occupied);
  if (!*occupied) return {};
  return fail(ENOTEMPTY, "{} holds files, which only a volume's first brick may; empty it", path_);
}

Result<> BrickDirectory::save(const Definition& definition) {
  if (definition.level > level_) {
    const auto raised = private_.write_file(kIdentityFile, identity_text(id_, definition.level),
                                            IfExists::kReplace);
    if (!raised) return propagate(raised, fmt::format("{}/{}", kPrivateName, kIdentityFile));
  }
  const auto saved =
      private_.write_file(kDefinitionFile, definition_text(definition), IfExists::kReplace);
  if (!saved) return propagate(saved, fmt::format("{}/{}", kPrivateName, kDefinitionFile));
  publish(definition);
  return {};
}

void BrickDirectory::publish(Definition definition) {
  const std::lock_guard lock(mutex_);
  striped_ = definition.groups.size() > 1;
  level_ = definition.level;
  group_ = definition.group_of(id_).value_or(group_);
  mirrored_ = definition.groups[group_].is_mirrored();
  definition_ = std::make_shared<const Definition>(std::move(definition));
}

Result<bool> BrickDirectory::holds_files() const {
  bool found = false;
  const auto listed = top_.list(0, [&](const LocalEntry& entry) {
    found = entry.name != kPrivateName && entry.name != "lost+found";
    return !found;
  });
  if (!listed) return propagate(listed);
  // A brick that has lost its identity may still have all that is left of some files.
  return found || private_.status("objects").has_value();
}

Result<LocalFile> BrickDirectory::open_private(const std::string& name) const {
  return make_directory(private_directory(), name);
}

void BrickDirectory::warn_of_ignored_options(const Log& log) const {
  const auto volume = definition();
  if (!volume) return;
  for (const Setting& setting : volume->settings) {
    const auto understood = parse_volume_setting(setting.name, setting.value);
    if (!understood)
      log.warn("ignoring a line of {}: {}", kDefinitionFile, understood.error().text());
  }
}

void BrickDirectory::warn_if_exposed(const Log& log) const {
  const auto filesystem = top_.space();
  constexpr unsigned kHarmless = ST_NOSUID | ST_NODEV;
  if (filesystem && (filesystem->f_flag & kHarmless) == kHarmless) return;
  for (std::filesystem::path step = path_; step.has_relative_path(); step = step.parent_path()) {
    const auto status = top_.status(step);
    if (status && status->st_uid == 0 && (status->st_mode & (S_IXGRP | S_IXOTH)) == 0) return;
  }
  log.warn(
      "this host's users can reach set-id files and devices that clients store in {}; mount it "
      "nosuid,nodev, or keep it below a directory of mode 0700",
      path_);
}

}  // namespace rdmafs::fs
