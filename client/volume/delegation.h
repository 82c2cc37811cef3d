#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/volume/inode.h"
#include "net/base/buffer.h"

namespace rdmafs::client {

/// A name in a directory.
struct ListedName {
  std::string name;
  FileId id{};
  uint32_t type = 0;
};

/// One delegation that the client holds, and what it has learnt of the file under it.
class Delegation : public ListNode {
 public:
  /// `weight` is the sum, over all delegations, of the things that they remember.
  Delegation(InodeRef inode, uint64_t serial, size_t& weight);
  ~Delegation();

  [[nodiscard]] const InodeRef& inode() const { return inode_; }
  /// Tells this delegation from an earlier one on the same file.
  [[nodiscard]] uint64_t serial() const { return serial_; }

  // ---- For a directory
  /// The file under the name, or kNone if the name is free. Empty if that is not known.
  [[nodiscard]] std::optional<FileId> find(const std::string& name) const;
  /// Takes the answer to a lookup.
  void learn(const std::string& name, FileId file);
  /// Takes the effect of this client's own change.
  void change(const std::string& name, FileId file);
  /// Takes a whole listing.
  void learn_all(const std::vector<ListedName>& listing);
  void forget_names();
  /// Programs count on every client listing a directory in the same order, so this is empty unless
  /// it is as the brick gave it.
  [[nodiscard]] std::optional<std::vector<ListedName>> listing() const;
  /// Counts the lookups that it could not answer.
  uint32_t count_miss() { return ++known().misses; }

  // ---- A link's target and extended attributes, under keys of the caller's choice
  [[nodiscard]] const Result<Buffer>* find_value(const std::string& key) const;
  /// It keeps only small values, and ENODATA.
  void learn_value(const std::string& key, const Result<Buffer>& value);
  void forget_values();

 private:
  struct Target {
    FileId id{};
    uint32_t type = 0;
  };
  using Names = std::unordered_map<std::string, Target>;

  /// Most files need none of this.
  struct Known {
    Names names;
    /// Any other name is free.
    bool has_all_names = false;
    std::optional<std::vector<const Names::value_type*>> order;
    uint32_t misses = 0;
    std::map<std::string, Result<Buffer>> values;
  };

  Known& known();

  const InodeRef inode_;
  const uint64_t serial_;
  size_t& weight_;
  std::unique_ptr<Known> known_;
};

}  // namespace rdmafs::client
