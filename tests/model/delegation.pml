/* Delegations: one file, one client that may hold it, and other clients that change or remove it.
 * In the product a grant has no number: a client ignores it after any recall that came since it
 * asked, which is stricter. And a client reports its open files after the answer, while they still
 * count as open.
 *
 * Every message can be lost, or put off for any time, and so can every step of the holder, which
 * stands for a freeze. Clocks run at one rate, and each timer is the number of ticks that it has
 * left. Each NO_* macro removes one fence; `check` lists them, and sets the bounds:
 *
 *   MEMBERS   1 for a brick that restarts; more for a group, which also fails over and hands over
 *   TERMS     how many primaries, or runs of the brick, there are
 *   CHANGES   how many changes
 *   READS     how many lookups
 *
 * The kernel's caches and the holder's own changes are left out.
 */

#define PERIOD_TICKS 2
#define LEASE_TICKS  2
#define MIRRORED     (MEMBERS > 1)
#define MAX(a, b)    ((a) > (b) -> (a) : (b))
#define MIN(a, b)    ((a) < (b) -> (a) : (b))
#define COUNT_DOWN(timer) timer = (timer > 0 -> timer - 1 : 0)

byte version;
byte lookups;

/* The brick that serves. */
byte server = 1;   /* Counts primaries, or runs of the brick. */
byte lease;        /* Of a primary. No other brick serves until it has run out. */
byte start_wait;   /* No change runs until this has run out. */
byte period;       /* Until then, the holder may trust what it has. */
byte number;       /* Counts grants and recalls. */
bool granted;
byte recall;       /* The number of the one that has not been answered, or 0. */
bool knows_open;
bool is_changing;  /* A change waits. */
byte waited;       /* For how long. */
bool leaving;      /* It is about to hand over. */
bool removed;

/* The holder. */
byte session = 1;  /* The server that it talks to. */
byte trust;        /* Its own reckoning of the period. */
byte asked;        /* What would be left of a whole period that began with its last keepalive. */
bool holds;
byte cached;
byte last_recall;
bool has_open;

/* Messages under way. A session's messages end with it. */
bool keepalive;
byte renewal;      /* The length of the period, or 0. */
byte grant;        /* Its number, or 0. */
byte grant_version;
byte notice;       /* A recall's number, or 0. */
byte answer;       /* Likewise. */
bool answer_names_open;

#define CONNECTED (session == server)
#define LEASED    (!MIRRORED || lease > 0)

bool read_is_fresh = true;
bool open_file_kept = true;
bool writer_is_prompt = true;

#ifdef ONLY
#define REQUIRE(property) assert(ONLY)
#else
#define REQUIRE(property) assert(property)
#endif

inline tick() {
  if
  :: is_changing && recall != 0 && period > 0 && waited <= PERIOD_TICKS -> waited++
  :: else
  fi;
  writer_is_prompt = waited <= PERIOD_TICKS;
  REQUIRE(writer_is_prompt);
  COUNT_DOWN(lease);
  COUNT_DOWN(start_wait);
  COUNT_DOWN(period);
  COUNT_DOWN(trust);
  COUNT_DOWN(asked)
}

/* ---- The period */

inline send_keepalive() {
  keepalive = true;
  renewal = 0;  /* Only the answer to the latest one counts. */
  asked = PERIOD_TICKS
}

#if defined(NO_RENEWAL_CHECK)
#define MAY_RENEW (recall == 0 || !is_changing)
#elif defined(NO_RENEWAL_PAUSE)
#define MAY_RENEW (recall == 0 || is_changing)
#else
#define MAY_RENEW (recall == 0)
#endif

/* A period ends with the primary's lease, so that a failover need not wait any longer for it. */
#ifdef NO_PERIOD_WITHIN_LEASE
#define NEW_PERIOD PERIOD_TICKS
#else
#define NEW_PERIOD (MIRRORED -> MIN(PERIOD_TICKS, lease) : PERIOD_TICKS)
#endif

inline renew() {
  CONNECTED && keepalive && LEASED && MAY_RENEW;
  keepalive = false;
  renewal = NEW_PERIOD;
  period = MAX(period, renewal)
}

#ifdef NO_PERIOD_FROM_SENDING
#define ELAPSED 0
#else
#define ELAPSED (PERIOD_TICKS - asked)
#endif

inline take_renewal() {
  renewal != 0;
  trust = MAX(trust, renewal - ELAPSED);
  renewal = 0
}

/* ---- Grants */

#ifdef NO_QUIET_GRANT
#define QUIET true
#else
#define QUIET (!is_changing && !leaving)
#endif

inline look_up() {
  CONNECTED && LEASED && QUIET && !removed && lookups < READS;
  lookups++;
  number++;
  granted = true;
  grant = number;
  grant_version = version
}

/* A recall can overtake the reply that carries the grant. */
#ifdef NO_GRANT_NUMBER
#define IS_CURRENT true
#else
#define IS_CURRENT (grant > last_recall)
#endif

inline take_grant() {
  grant != 0;
  if
  :: IS_CURRENT -> holds = true; cached = grant_version
  :: else
  fi;
  grant = 0;
  grant_version = 0
}

/* A holder that wakes from a freeze has run no timer yet, so each use looks at the clock. */
#ifdef NO_PERIOD_AT_USE
#define TRUSTS true
#else
#define TRUSTS (trust > 0)
#endif

inline open_from_cache() {
  holds && TRUSTS;
  has_open = true;
  read_is_fresh = cached == version;
  REQUIRE(read_is_fresh)
}

/* ---- Recalls */

inline recall_if_granted() {
  if
  :: granted -> granted = false; number++; recall = number
  :: else
  fi
}

inline send_notice() {
  CONNECTED && recall != 0;
  notice = recall
}

inline take_notice() {
  notice != 0;
  holds = false;
  cached = 0;
  last_recall = MAX(last_recall, notice);
  answer = notice;
#ifndef NO_OPEN_REPORT
  answer_names_open = has_open;
#endif
  notice = 0
}

#ifdef NO_ANSWER_NUMBER
#define ANSWERS true
#else
#define ANSWERS (answer == recall)
#endif

inline take_answer() {
  CONNECTED && answer != 0;
  recall = (ANSWERS -> 0 : recall);
  knows_open = knows_open || answer_names_open;
  answer = 0;
  answer_names_open = false
}

/* ---- Other clients' changes */

inline begin_change() {
  !is_changing && !leaving && !removed && version < CHANGES;
  is_changing = true;
  recall_if_granted()
}

#define RECALLED (recall == 0 || period == 0)

#ifdef NO_RECALL_WAIT
#define MAY_CHANGE true
#else
#define MAY_CHANGE RECALLED
#endif

inline change(removes) {
  is_changing && MAY_CHANGE && start_wait == 0;
  is_changing = false;
  waited = 0;
  version++;
  removed = removes
}

#ifdef NO_ORPHAN
#define HAS_SAID true
#else
#define HAS_SAID (recall == 0)
#endif

/* A new run frees nothing until its clients have reclaimed what they have open. */
inline free_file() {
  removed && CONNECTED && HAS_SAID && !knows_open;
  open_file_kept = !has_open;
  REQUIRE(open_file_kept)
}

/* ---- Another brick, or another run */

inline begin_run() {
  server++;
  lease = 0;
  period = 0;
  number = 0;
  granted = false;
  recall = 0;
  knows_open = false;
  is_changing = false;
  waited = 0;
  leaving = false
}

inline restart() {
  !MIRRORED && server < TERMS;
  begin_run();
#ifndef NO_RESTART_WAIT
  start_wait = PERIOD_TICKS
#endif
}

inline fail_over() {
  MIRRORED && server < TERMS && lease == 0;
  begin_run()
}

inline prepare_handover() {
  MIRRORED && server < TERMS && !is_changing && !leaving;
  leaving = true;
#ifndef NO_HANDOVER_RECALL
  recall_if_granted()
#endif
}

inline hand_over() {
  leaving && RECALLED;
  begin_run()
}

inline reconnect() {
  !CONNECTED;
  session = server;
  knows_open = has_open;
#ifndef NO_DROP_ON_RECONNECT
  holds = false;
  cached = 0;
#endif
  trust = 0;
  last_recall = 0;
  keepalive = false;
  renewal = 0;
  grant = 0;
  grant_version = 0;
  notice = 0;
  answer = 0;
  answer_names_open = false
}

#define STEP(name, step) :: d_step { step; printf(name) }

active proctype world() {
  do
  STEP("step: tick\n", tick())
  STEP("step: heartbeat\n", MIRRORED; lease = LEASE_TICKS)
  STEP("step: send_keepalive\n", send_keepalive())
  STEP("step: renew\n", renew())
  STEP("step: take_renewal\n", take_renewal())
  STEP("step: look_up\n", look_up())
  STEP("step: take_grant\n", take_grant())
  STEP("step: open_from_cache\n", open_from_cache())
  STEP("step: send_notice\n", send_notice())
  STEP("step: take_notice\n", take_notice())
  STEP("step: take_answer\n", take_answer())
  STEP("step: begin_change\n", begin_change())
  STEP("step: write\n", change(false))
  STEP("step: remove\n", change(true))
  STEP("step: free_file\n", free_file())
  STEP("step: restart\n", restart())
  STEP("step: fail_over\n", fail_over())
  STEP("step: prepare_handover\n", prepare_handover())
  STEP("step: hand_over\n", hand_over())
  STEP("step: reconnect\n", reconnect())
  od
}
