# BuildGrid's configuration. engine.py fills in the address and the database.
server:
  - !channel
    address: "$address"
    insecure-mode: true

grpc-server-options:
  # Otherwise two farms that chose the same port would share its clients.
  grpc.so_reuseport: 0

# Each action that Bazel has queued holds a thread.
thread-pool-size: 200

connections:
  - !sql-connection &sql
    connection-string: "$dsn"
    pool-size: 10

storages:
  - !disk-storage &storage
    path: storage

caches:
  - !lru-action-cache &cache
    storage: *storage
    max-cached-refs: 100000
    cache-failed-actions: false

schedulers:
  - !sql-scheduler &scheduler
    sql: *sql
    storage: *storage
    action-cache: *cache
    property-set: !dynamic-property-set
      match-property-keys: [ipus]
    # A worker that is silent for this long loses its action to another.
    bot-session-keepalive-timeout: 8
    session-expiry-timer-interval: 0.5
    # The defaults suit a large farm, and add seconds to each action here.
    assigners:
      - !priority-age-assigner
        count: 1
        interval: 0.1
        jitter-factor: 0
        failure-backoff: 0.5

instances:
  - name: ""
    services:
      - !action-cache
        cache: *cache
      - !execution
        scheduler: *scheduler
      - !cas
        storage: *storage
      - !bytestream
        storage: *storage
