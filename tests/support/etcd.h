#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/process.h"

namespace rdmafs::test {

/// Where one member of etcd runs.
struct EtcdPlace {
  std::string host = "127.0.0.1";
  uint16_t client_port = 0;  ///< 0 picks a free one.
  uint16_t peer_port = 0;
  std::string data;    ///< By default a folder below EtcdOptions::folder.
  std::string runner;  ///< Goes before the command, to enter a namespace.
};

struct EtcdOptions {
  std::vector<EtcdPlace> places = std::vector<EtcdPlace>(1);
  /// Clients must use TLS, and show a certificate.
  bool tls = false;
  /// For data and certificates. It is made if it is missing.
  std::string folder = "etcd";
  /// The first member writes to LOG0.log, and so on.
  std::string log = "etcd";
};

/// One etcd process. Destroying this kills it.
class EtcdMember : Immovable {
 public:
  EtcdMember(std::string command, std::string log, uint16_t port);

  /// Returns once it listens, which needs no quorum.
  void start();
  void stop();
  /// As kill -9 does.
  void crash() { process_.reset(); }

  Process& process() { return process_.value(); }

 private:
  std::string command_;
  std::string log_;
  uint16_t port_;
  std::optional<Process> process_;
};

/// A cluster of Debian's etcd, for a test in a sandbox. What fails here throws.
class Etcd : Immovable {
 public:
  /// Returns once it serves, as start() does.
  explicit Etcd(EtcdOptions options = {});
  explicit Etcd(size_t members) : Etcd({.places = std::vector<EtcdPlace>(members)}) {}

  /// Starts every member, none of which may be running.
  void start();
  /// Kills every member. What etcd has acknowledged stays.
  void stop();
  /// Also removes their data. The next start() makes an empty cluster.
  void wipe();

  EtcdMember& member(size_t index) { return members_.at(index); }

  [[nodiscard]] std::string url(size_t index) const;
  /// Separated by commas.
  [[nodiscard]] std::string urls() const;

  /// What a client needs under TLS, as absolute paths of PEM files.
  [[nodiscard]] std::string ca_file() const { return options_.folder + "/ca.pem"; }
  [[nodiscard]] std::string cert_file() const { return options_.folder + "/client.pem"; }
  [[nodiscard]] std::string key_file() const { return options_.folder + "/client.key"; }

  /// Runs etcdctl on the cluster.
  [[nodiscard]] Outcome ctl(const std::string& arguments) const;

 private:
  void make_certificates() const;
  [[nodiscard]] std::string command(size_t index) const;

  EtcdOptions options_;
  std::deque<EtcdMember> members_;
};

}  // namespace rdmafs::test
