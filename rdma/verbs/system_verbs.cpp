#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "net/base/fd.h"
#include "rdma/verbs/listing_thread.h"
#include "rdma/verbs/system_host.h"
#include "rdma/verbs/verbs.h"

namespace rdmafs::rdma {
namespace {

template <auto destroy>
struct Destroy {
  void operator()(auto* object) const { destroy(object); }
};

template <class T, auto destroy>
using Owned = std::unique_ptr<T, Destroy<destroy>>;

/// Not every provider sets errno when it returns null.
Failure refused() { return fail(errno != 0 ? errno : EIO); }

/// For the calls that return an errno, which some providers negate.
Result<> check_code(int code) { return code == 0 ? Result<>() : fail(std::abs(code)); }

class SystemRegion final : public Region {
 public:
  explicit SystemRegion(ibv_mr* region) : region_(region) {}
  [[nodiscard]] uint32_t lkey() const override { return region_->lkey; }
  [[nodiscard]] uint32_t rkey() const override { return region_->rkey; }

 private:
  Owned<ibv_mr, ibv_dereg_mr> region_;
};

class SystemDomain final : public ProtectionDomain {
 public:
  explicit SystemDomain(ibv_pd* domain) : domain_(domain) {}
  [[nodiscard]] ibv_pd* get() const { return domain_.get(); }

  Result<std::unique_ptr<Region>> register_memory(std::span<char> memory, int access) override {
    // With huge pages, the adapter has far fewer translations to cache.
    ::madvise(memory.data(), memory.size(), MADV_HUGEPAGE);
    ibv_mr* region = ibv_reg_mr(get(), memory.data(), memory.size(), access);
    if (region == nullptr) return refused();
    return std::make_unique<SystemRegion>(region);
  }

 private:
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
};

class SystemCq final : public CompletionQueue {
 public:
  Result<> open(ibv_context* device, uint32_t entries) {
    channel_.reset(ibv_create_comp_channel(device));
    if (!channel_) return refused();
    // Each vector interrupts another processor. Processes start at different ones.
    static std::atomic<unsigned> turn = ::getpid();
    const auto vector = static_cast<int>(turn++ % std::max(device->num_comp_vectors, 1));
    cq_.reset(ibv_create_cq(device, static_cast<int>(entries), nullptr, channel_.get(), vector));
    if (!cq_) return refused();
    return {};
  }

  [[nodiscard]] ibv_cq* get() const { return cq_.get(); }
  [[nodiscard]] int fd() const override { return channel_->fd; }
  [[nodiscard]] uint32_t size() const override { return cq_->cqe; }

  void take_event() override {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) ibv_ack_cq_events(cq, 1);
  }

  Result<> arm() override { return check_code(ibv_req_notify_cq(get(), 0)); }

  Result<size_t> poll(std::span<ibv_wc> completions) override {
    const int count = ibv_poll_cq(get(), static_cast<int>(completions.size()), completions.data());
    if (count < 0) return fail(EIO);
    return count;
  }

 private:
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  Owned<ibv_cq, ibv_destroy_cq> cq_;
};

class SystemQp final : public QueuePair {
 public:
  explicit SystemQp(rdma_cm_id* id) : id_(id) {}

  Result<> post_send(ibv_send_wr& chain) override {
    ibv_send_wr* rest = nullptr;
    return check_code(ibv_post_send(id_->qp, &chain, &rest));
  }

  Result<> post_receive(ibv_recv_wr& chain) override {
    ibv_recv_wr* rest = nullptr;
    return check_code(ibv_post_recv(id_->qp, &chain, &rest));
  }

  void set_error_state() override {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
    ibv_modify_qp(id_->qp, &attributes, IBV_QP_STATE);
  }

 private:
  Owned<rdma_cm_id, rdma_destroy_qp> id_;  // Owns only the id's queue pair.
};

Result<> make_non_blocking(int fd) {
  return check(::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK));
}

/// librdmacm opens a device once for the whole process, and each event on that reaches only one
/// reader. So the device is opened again, and MPI or NCCL in the same process lose nothing.
class SystemDeviceEvents final : public DeviceEvents {
 public:
  explicit SystemDeviceEvents(ibv_context* device) : device_(device) {}

  [[nodiscard]] int fd() const override { return device_->async_fd; }

  Result<DeviceEvent> next() override {
    ibv_async_event raw{};
    if (ibv_get_async_event(device_.get(), &raw) != 0) return refused();
    DeviceEvent event{raw.event_type};
    if (event.type == IBV_EVENT_PORT_ERR) event.port = raw.element.port_num;
    ibv_ack_async_event(&raw);
    return event;
  }

 private:
  Owned<ibv_context, ibv_close_device> device_;
};

using Channel = std::shared_ptr<rdma_event_channel>;

Result<Channel> open_channel() {
  rdma_event_channel* opened = rdma_create_event_channel();
  if (opened == nullptr) return refused();
  Channel channel(opened, rdma_destroy_event_channel);
  if (auto set = make_non_blocking(channel->fd); !set) return propagate(set);
  return channel;
}

class SystemId final : public CmId {
 public:
  static inline std::atomic<size_t> count = 0;

  SystemId(Channel channel, rdma_cm_id* id) : channel_(std::move(channel)), id_(id) { ++count; }
  ~SystemId() override {
    id_.reset();
    --count;
  }

  Result<> take_own_channel() override {
    auto own = open_channel();
    if (!own) return propagate(own);
    if (rdma_migrate_id(id_.get(), own->get()) != 0) return refused();
    channel_ = std::move(*own);
    return {};
  }

  [[nodiscard]] int fd() const override { return channel_->fd; }

  Result<CmEvent> next_event() override {
    while (true) {
      rdma_cm_event* raw = nullptr;
      if (rdma_get_cm_event(channel_.get(), &raw) != 0) return refused();
      const Owned<rdma_cm_event, rdma_ack_cm_event> acknowledged(raw);
      CmEvent event{raw->event, raw->status, nullptr, convert(raw->param.conn)};
      if (raw->event == RDMA_CM_EVENT_CONNECT_REQUEST)
        event.request = std::make_unique<SystemId>(channel_, raw->id);
      // Others are for a request that its peer has withdrawn. Accepting that will fail.
      if (event.request || raw->id == id_.get()) return event;
    }
  }

  Result<> set_tos(uint8_t tos) override { return set_option(RDMA_OPTION_ID_TOS, tos); }
  Result<> set_ack_timeout(uint8_t exponent) override {
    return set_option(RDMA_OPTION_ID_ACK_TIMEOUT, exponent);
  }

  Result<> bind(const SocketAddress& address) override {
    return check(rdma_bind_addr(id_.get(), const_cast<sockaddr*>(address.get())));
  }
  Result<> listen() override { return check(rdma_listen(id_.get(), SOMAXCONN)); }
  Result<> resolve_address(const SocketAddress& peer, int timeout_ms) override {
    // librdmacm passes the source on only if it is given again.
    sockaddr* source = id_->verbs != nullptr ? rdma_get_local_addr(id_.get()) : nullptr;
    return check(
        rdma_resolve_addr(id_.get(), source, const_cast<sockaddr*>(peer.get()), timeout_ms));
  }
  Result<> resolve_route(int timeout_ms) override {
    return check(rdma_resolve_route(id_.get(), timeout_ms));
  }
  Result<> connect(const ConnectParameters& parameters) override {
    rdma_conn_param raw = convert(parameters);
    return check(rdma_connect(id_.get(), &raw));
  }
  Result<> accept(const ConnectParameters& parameters) override {
    rdma_conn_param raw = convert(parameters);
    return check(rdma_accept(id_.get(), &raw));
  }
  void reject(std::string_view private_data) override {
    rdma_reject(id_.get(), private_data.data(), private_data.size());
  }
  void disconnect() override { rdma_disconnect(id_.get()); }

  [[nodiscard]] Address local_address() const override {
    return SocketAddress(*rdma_get_local_addr(id_.get())).numeric();
  }
  [[nodiscard]] Address peer_address() const override {
    return SocketAddress(*rdma_get_peer_addr(id_.get())).numeric();
  }
  [[nodiscard]] uint16_t path_mtu_bytes() const override {
    const rdma_route& route = id_->route;
    return route.num_paths > 0 && route.path_rec->mtu != 0 ? 128 << route.path_rec->mtu : 0;
  }
  [[nodiscard]] Result<Attachment> attachment() const override {
    if (id_->verbs == nullptr) return fail(ENODEV);
    return read_attachment(id_->verbs, id_->port_num);
  }

  Result<std::unique_ptr<DeviceEvents>> open_device_events() override {
    ibv_context* device = ibv_open_device(id_->verbs->device);
    if (device == nullptr) return refused();
    return std::make_unique<SystemDeviceEvents>(device);
  }

  Result<std::unique_ptr<ProtectionDomain>> create_domain() override {
    ibv_pd* domain = ibv_alloc_pd(id_->verbs);
    if (domain == nullptr) return refused();
    return std::make_unique<SystemDomain>(domain);
  }

  Result<std::unique_ptr<CompletionQueue>> create_cq(uint32_t entries) override {
    auto cq = std::make_unique<SystemCq>();
    if (auto opened = cq->open(id_->verbs, entries); !opened) return propagate(opened);
    return cq;
  }

  Result<std::unique_ptr<QueuePair>> create_qp(ProtectionDomain& domain, CompletionQueue& cq,
                                               ibv_qp_cap& capacity) override {
    ibv_cq* both = static_cast<SystemCq&>(cq).get();
    ibv_qp_init_attr attributes{
        .send_cq = both, .recv_cq = both, .cap = capacity, .qp_type = IBV_QPT_RC};
    if (rdma_create_qp(id_.get(), static_cast<SystemDomain&>(domain).get(), &attributes) != 0) {
      return refused();
    }
    capacity = attributes.cap;
    return std::make_unique<SystemQp>(id_.get());
  }

 private:
  static ConnectParameters convert(const rdma_conn_param& peer) {
    const auto* bytes = static_cast<const char*>(peer.private_data);
    return {bytes != nullptr ? std::string(bytes, peer.private_data_len) : "", peer.initiator_depth,
            peer.responder_resources};
  }

  static rdma_conn_param convert(const ConnectParameters& parameters) {
    return {.private_data = parameters.private_data.data(),
            .private_data_len = static_cast<uint8_t>(parameters.private_data.size()),
            .responder_resources = parameters.responder_resources,
            .initiator_depth = parameters.initiator_depth,
            .retry_count = 7,
            .rnr_retry_count = 0};  // Credits promise a receive, so its absence is a fault.
  }

  Result<> set_option(int option, uint8_t value) {
    return check(rdma_set_option(id_.get(), RDMA_OPTION_ID, option, &value, sizeof value));
  }

  Channel channel_;
  Owned<rdma_cm_id, rdma_destroy_id> id_;
};

using DeviceList = Owned<ibv_device*, ibv_free_device_list>;

bool no_device_is_left() {
  int count = 0;
  const DeviceList list(ibv_get_device_list(&count));
  return list && count == 0;
}

class SystemVerbs final : public Verbs {
 public:
  SystemVerbs() {
    // Otherwise libibverbs refuses to free the objects of a device that has been removed.
    ::setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);  // NOLINT(concurrency-mt-unsafe)
  }

  // After a fork, the libraries' locks may be held by threads that are gone.
  Inventory inventory() override {
    pid_t first = 0;
    if (!user_.compare_exchange_strong(first, ::getpid()) && first != ::getpid())
      return {.belongs_to_parent = true};
    return read_inventory(list_devices().get());
  }
  LockedMemoryLimit locked_memory_limit() override { return read_locked_memory_limit(); }
  uint64_t host_memory_bytes() override { return host_memory_bytes_; }
  std::vector<SocketAddress> host_addresses() override { return read_host_addresses(); }

  Result<std::unique_ptr<CmId>> create_id() override {
    list_devices();  // Or librdmacm might meet a new one first, on this thread.
    auto channel = open_channel();
    if (!channel) return propagate(channel);
    rdma_cm_id* id = nullptr;
    if (rdma_create_id(channel->get(), &id, nullptr, RDMA_PS_TCP) != 0) return refused();
    return std::make_unique<SystemId>(std::move(*channel), id);
  }

  void release_removed_devices() override {
    listing_.run([this] { close_removed_devices(); });
  }

 private:
  DeviceList list_devices() {
    DeviceList list;
    listing_.run([&] { list.reset(ibv_get_device_list(nullptr)); });
    return list;
  }

  // librdmacm closes a removed device when it lists the others, but not if none is left. Then its
  // descriptors are pointed elsewhere, which lets the kernel's side go unless the provider has
  // also mapped them.
  void close_removed_devices() {
    int count = 0;
    if (ibv_context** devices = rdma_get_devices(&count)) {
      open_devices_.assign(devices, devices + count);
      rdma_free_devices(devices);
    } else if (SystemId::count == 0 && no_device_is_left()) {
      const Fd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
      for (const ibv_context* device : std::exchange(open_devices_, {})) {
        ::dup3(nothing.get(), device->cmd_fd, O_CLOEXEC);
        ::dup3(nothing.get(), device->async_fd, O_CLOEXEC);
      }
    }
  }

  /// The process that has used the libraries.
  std::atomic<pid_t> user_ = 0;
  const uint64_t host_memory_bytes_ = read_host_memory_bytes();
  ListingThread listing_;
  /// Only that thread uses these.
  std::vector<ibv_context*> open_devices_;
};

}  // namespace

// It is never destroyed, since a call that is stuck in a driver may outlast main().
Verbs& system_verbs() {
  static Verbs& verbs = *new SystemVerbs;
  return verbs;
}

}  // namespace rdmafs::rdma
