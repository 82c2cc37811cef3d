#pragma once

#include <set>

#include "fs/store/brick_directory.h"

namespace rdmafs::fs {

/// .rdmafs/clients: who may hold locks or open files. Any thread may call, and every call blocks.
class ClientRecords {
 public:
  explicit ClientRecords(Fd directory) : directory_(std::move(directory)) {}

  [[nodiscard]] Result<std::set<Token>> list() const;
  [[nodiscard]] Result<Enrol::Reply> handle(const Enrol::Request& request) const;
  [[nodiscard]] Result<Strike::Reply> handle(const Strike::Request& request) const;

 private:
  [[nodiscard]] Result<Empty> sync() const;

  Fd directory_;
};

}  // namespace rdmafs::fs
