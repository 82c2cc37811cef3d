#include "tests/simulation/disk_comparison.h"

#include <xxhash.h>

namespace rdmafs::simulation {
namespace {

/// A page of zeros is the same as a hole.
uint64_t digest_of_data(const sim::Node& node) {
  uint64_t digest = 0;
  for (const auto& [index, page] : node.pages) {
    if (page && *page != sim::Page())
      digest += XXH3_64bits_withSeed(page->data(), page->size(), index);
  }
  return digest;
}

std::string describe(const sim::Node& node) {
  std::string text =
      fmt::format("mode {:o}, owner {}:{}, {} bytes with digest {:x}, time {}.{:09}, target '{}'",
                  node.mode, node.uid, node.gid, node.size, digest_of_data(node),
                  node.mtime.seconds, node.mtime.nanoseconds, node.target);
  for (const auto& [name, value] : node.xattrs) {
    if (name != "trusted.rdmafs.id" && name != "trusted.rdmafs.in")
      text += fmt::format(", {} {:x}", name, XXH3_64bits(value.data(), value.size()));
  }
  return node.is_directory() ? text : fmt::format("{}, {} links", text, node.links);
}

void list(const sim::Image& image, sim::NodeId directory, const std::string& path,
          DiskListing& listing) {
  for (const auto& [name, id] : image[directory].entries) {
    const std::string child = fmt::format("{}/{}", path, name);
    if (path == "/.rdmafs" && name != "objects" && name != "trash") continue;
    const bool is_private = child.starts_with("/.rdmafs");
    if (!is_private || !image[id].is_directory()) listing[child] = describe(image[id]);
    // Each copy writes its own log, at its own time.
    if (path == "/.rdmafs/trash") listing[child] = fmt::format("{:x}", digest_of_data(image[id]));
    list(image, id, child, listing);
  }
}

}  // namespace

DiskListing list_disk(const BrickHost& host) {
  DiskListing listing;
  list(host.filesystem.image(), host.top(), "", listing);
  return listing;
}

std::optional<std::string> compare_disks(const BrickHost& one, const BrickHost& other) {
  DiskListing first = list_disk(one);
  DiskListing second = list_disk(other);
  for (const auto& entry : DiskListing(first)) second.try_emplace(entry.first, "nothing");
  for (const auto& [path, there] : second) {
    const std::string& here = first.try_emplace(path, "nothing").first->second;
    if (here != there)
      return fmt::format("at {}, {} has {}; {} has {}", path, one.machine.name, here,
                         other.machine.name, there);
  }
  return std::nullopt;
}

}  // namespace rdmafs::simulation
