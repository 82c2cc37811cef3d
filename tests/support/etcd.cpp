#include "tests/support/etcd.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>

#include "tests/support/files.h"

namespace rdmafs::test {
namespace {

/// Keeps proxies and ETCD_* settings of the caller's away from etcd and etcdctl.
constexpr std::string_view kBareEnvironment = "env -i PATH=\"$PATH\"";

/// It is below the ephemeral range, so no connection takes it while its member is stopped.
uint16_t free_etcd_port() {
  static uint16_t next = 23790;
  while (true) {
    const uint16_t port = next++;
    const Fd probe(must(socket(AF_INET, SOCK_STREAM, 0), "socket"));
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(port),
                              .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
    const int bound =
        bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
    if (errno_of(bound) == EADDRINUSE) continue;
    must(bound, "bind");
    return port;
  }
}

std::string etcd_peer_url(const EtcdPlace& place) {
  return fmt::format("http://{}:{}", place.host, place.peer_port);
}

}  // namespace

EtcdMember::EtcdMember(std::string command, std::string log, uint16_t port)
    : command_(std::move(command)), log_(std::move(log)), port_(port) {}

void EtcdMember::start() {
  process_.emplace("exec " + command_, log_, log_);
  if (!eventually([&] { return listens_beside(*process_, port_) || !process_->running(); }) ||
      !process_->running()) {
    throw std::runtime_error(fmt::format("did not start: {}\n{}", command_, read_file(log_)));
  }
}

void EtcdMember::stop() {
  if (!process_) return;
  process_->signal(SIGCONT);
  process_->signal(SIGTERM);
  if (!process_->wait()) throw std::runtime_error("etcd did not stop; see " + log_);
  process_.reset();
}

Etcd::Etcd(EtcdOptions options) : options_(std::move(options)) {
  options_.folder = std::filesystem::absolute(options_.folder);
  std::filesystem::create_directories(options_.folder);
  for (size_t index = 0; index < options_.places.size(); ++index) {
    EtcdPlace& place = options_.places[index];
    if (place.client_port == 0) place.client_port = free_etcd_port();
    if (place.peer_port == 0) place.peer_port = free_etcd_port();
    if (place.data.empty()) place.data = fmt::format("{}/data{}", options_.folder, index);
  }
  if (options_.tls) make_certificates();
  for (size_t index = 0; index < options_.places.size(); ++index) {
    members_.emplace_back(command(index), fmt::format("{}{}.log", options_.log, index),
                          options_.places[index].client_port);
  }
  start();
}

void Etcd::start() {
  for (EtcdMember& member : members_) member.start();
  Outcome health;
  if (!eventually([&] { return (health = ctl("endpoint health")).status == 0; })) {
    throw std::runtime_error("etcd does not serve: " + health.out + health.err);
  }
}

void Etcd::stop() {
  // A leader that is stopped gently would wait for seconds on peers that are going away too.
  for (EtcdMember& member : members_) member.crash();
}

void Etcd::wipe() {
  stop();
  for (const EtcdPlace& place : options_.places) std::filesystem::remove_all(place.data);
}

std::string Etcd::url(size_t index) const {
  const EtcdPlace& place = options_.places.at(index);
  return fmt::format("{}://{}:{}", options_.tls ? "https" : "http", place.host, place.client_port);
}

std::string Etcd::urls() const {
  std::vector<std::string> all;
  for (size_t index = 0; index < members_.size(); ++index) all.push_back(url(index));
  return fmt::format("{}", fmt::join(all, ","));
}

Outcome Etcd::ctl(const std::string& arguments) const {
  const std::string tls =
      fmt::format("--cacert {} --cert {} --key {}", ca_file(), cert_file(), key_file());
  return run(fmt::format("{} {} etcdctl --endpoints {} {} {}", options_.places.front().runner,
                         kBareEnvironment, urls(), options_.tls ? tls : "", arguments));
}

void Etcd::make_certificates() const {
  std::vector<std::string> names;
  for (const EtcdPlace& place : options_.places) names.push_back("IP:" + place.host);
  // The server's certificate is not limited to serving: the JSON gateway shows it as a client.
  sh(fmt::format(R"(cd {}
    issue() {{
      openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
        -subj "/O=$1" -keyout "$1.key" -out "$1.pem" "${{@:2}}"
    }}
    leaf=(-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE)
    issue ca
    issue server "${{leaf[@]}}" -addext subjectAltName={}
    issue client "${{leaf[@]}}")",
                 options_.folder, fmt::join(names, ",")));
}

std::string Etcd::command(size_t index) const {
  std::vector<std::string> peers;
  for (const EtcdPlace& place : options_.places) {
    peers.push_back(fmt::format("etcd{}={}", peers.size(), etcd_peer_url(place)));
  }
  const EtcdPlace& place = options_.places[index];
  const std::string tls = fmt::format(
      "--client-cert-auth --trusted-ca-file {0} --cert-file {1}/server.pem "
      "--key-file {1}/server.key",
      ca_file(), options_.folder);
  return fmt::format(
      "{0} {1} etcd --name etcd{2} --data-dir {3} --logger zap "
      "--listen-client-urls {4} --advertise-client-urls {4} "
      "--listen-peer-urls {5} --initial-advertise-peer-urls {5} --initial-cluster {6} "
      "--heartbeat-interval 50 --election-timeout 500 --pre-vote {7}",
      place.runner, kBareEnvironment, index, place.data, url(index), etcd_peer_url(place),
      fmt::join(peers, ","), options_.tls ? tls : "");
}

}  // namespace rdmafs::test
