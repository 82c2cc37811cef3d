#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/volume/inode.h"
#include "client/volume/kept_listing.h"
#include "net/base/buffer.h"

namespace rdmafs::client {

/// What a client has learnt of one file under its delegation, besides the attributes.
class Learnt : Immovable {
 public:
  /// `weight` is the sum, over all of these, of the things that they remember.
  explicit Learnt(size_t& weight) : weight_(weight) {}
  ~Learnt();

  // ---- For a directory
  /// The file under the name, or kNone if the name is free. Empty if that is not known.
  std::optional<FileId> find(const std::string& name);
  /// Takes the answer to a lookup, or the effect of this client's own change.
  void learn(const std::string& name, FileId file);
  void learn_all(const std::vector<ListedName>& listing);
  /// Programs count on every client listing a directory in the same order, so this is empty unless
  /// it is as the brick gave it.
  [[nodiscard]] std::optional<std::vector<ListedName>> listing() const;
  /// Counts the lookups that it could not answer.
  uint32_t count_miss() { return ++misses_; }

  // ---- A link's target and extended attributes, under keys of the caller's choice
  [[nodiscard]] const Result<Buffer>* find_value(const std::string& key) const;
  /// It keeps only small values, and ENODATA.
  void learn_value(const std::string& key, const Result<Buffer>& value);
  void forget_values();

 private:
  void forget_names();

  size_t& weight_;
  std::optional<KeptListing> listing_;
  /// It has been changed since it was listed.
  bool is_reordered_ = false;
  /// These override the listing.
  std::unordered_map<std::string, FileId> names_;
  uint32_t misses_ = 0;
  std::map<std::string, Result<Buffer>> values_;
};

}  // namespace rdmafs::client
