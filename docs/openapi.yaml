openapi: 3.1.0
info:
  title: perfd
  version: "1"
  description: |
    perfd's HTTP API, the same on the TCP port and on the Unix socket. api.md is the guide.

    `x-access` is the least access that an operation needs: `anyone`, `restricted` (any local caller), `read`
    (the token, or the host's root and administrators) or `admin` (root on the Unix socket).

    Later releases may add fields. An unknown parameter is a 400. Replies are compressed with zstd or gzip
    when Accept-Encoding asks for it.
servers:
  - url: http://localhost:9100
security: [{}, {bearer: []}, {basic: []}]

paths:
  /samples:
    get:
      summary: Who used the CPU, and in which functions
      x-access: restricted
      parameters:
        - &from {$ref: "#/components/parameters/from"}
        - &until {$ref: "#/components/parameters/until"}
        - &event {$ref: "#/components/parameters/event"}
        - &labels {$ref: "#/components/parameters/labels"}
        - &match {$ref: "#/components/parameters/match"}
        - &focus {$ref: "#/components/parameters/focus"}
        - &by {$ref: "#/components/parameters/by"}
        - &limit {$ref: "#/components/parameters/limit"}
        - &lines {$ref: "#/components/parameters/lines"}
        - &plumbing {$ref: "#/components/parameters/plumbing"}
        - name: top
          in: query
          description: Most functions and processes in a group. 0 reads totals alone, which is fastest.
          schema: {type: integer, minimum: 0, default: 5}
      responses:
        "200":
          description: The groups, busiest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Samples"}}}
        default: &error {$ref: "#/components/responses/Error"}

  /profile:
    get:
      summary: The selection's stacks
      description: |
        By default `json` is not grouped, `html` is grouped by `comm`, and `pprof` by `cgroup`, `comm` and
        `service_name`. `folded` always adds `comm`.
      x-access: read
      parameters:
        - *from
        - *until
        - *event
        - *labels
        - *match
        - *focus
        - *by
        - *limit
        - *lines
        - *plumbing
        - name: format
          in: query
          schema: {enum: [json, folded, pprof, html], default: json}
        - &max_nodes {$ref: "#/components/parameters/max_nodes"}
      responses:
        "200":
          description: The stacks.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Profile"}}
            text/plain: {schema: {type: string, description: "comm;outermost;…;innermost COUNT"}}
            application/octet-stream: {schema: {description: A gzipped pprof profile.}}
            text/html: {schema: {type: string, description: A flame graph that needs no server.}}
        default: *error

  /series:
    get:
      summary: The selection over time
      description: "`by=` with no labels gives a single line."
      x-access: restricted
      parameters:
        - *from
        - *until
        - *event
        - *labels
        - *match
        - *focus
        - *by
        - *limit
        - name: step
          in: query
          description: Such as `10s` or `5m`; rounded up to the data's resolution. perfd picks one by default.
          schema: {type: string}
      responses:
        "200":
          description: One line a group, busiest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Series"}}}
        default: *error

  /diff:
    get:
      summary: What grew or shrank between two times or two selections
      description: The base is the same selection but for the `base_` parameters, of which one must be given.
      x-access: read
      parameters:
        - *from
        - *until
        - *event
        - *labels
        - *match
        - *focus
        - *lines
        - *plumbing
        - *max_nodes
        - {name: limit, in: query, description: Most functions and stacks., schema: {type: integer, default: 100}}
        - {name: base_from, in: query, schema: {type: string}}
        - {name: base_until, in: query, schema: {type: string}}
        - {name: base_match, in: query, description: Replaces all label filters., schema: {type: string}}
      responses:
        "200":
          description: The changes, largest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Diff"}}}
        default: *error

  /counters:
    get:
      summary: Counters by CPU or by cgroup
      x-access: restricted
      parameters:
        - *from
        - *until
        - *labels
        - *match
        - *limit
        - {name: event, in: query, description: One counter; all by default., schema: {type: string}}
        - {name: by, in: query, description: "`cpu`, or labels of the cgroup.", schema: {type: string, default: cpu}}
      responses:
        "200":
          description: What each counter gained in the range.
          content: {application/json: {schema: {$ref: "#/components/schemas/Counters"}}}
        default: *error

  /probes:
    get:
      summary: The probes, with their exact counts
      x-access: read
      responses:
        "200":
          description: Those of the config and those that were added.
          content: &probes {application/json: {schema: {$ref: "#/components/schemas/Probes"}}}
        default: *error
    post:
      summary: Adds probes
      description: The reply comes once they are in place. probes.md is the guide.
      x-access: admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - &new_probe {$ref: "#/components/schemas/NewProbe"}
                - {type: array, minItems: 1, maxItems: 64, items: *new_probe}
      responses:
        "201": {description: All were added., content: *probes}
        "409": {description: A name is taken. The others of the list were added., content: *probes}
        "422": {description: A probe cannot be placed. The others of the list were added., content: *probes}
        default: *error

  /probes/{name}:
    delete:
      summary: Removes a probe
      description: Its samples stay in history. One from the config comes back at the next reload.
      x-access: admin
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - {name: cgroup, in: query, description: Only the one for this cgroup., schema: {type: string}}
      responses:
        "204": {description: It is gone.}
        default: *error

  /recorder:
    get:
      summary: The flight recorder's newest events, oldest first
      x-access: read
      parameters:
        - {name: from, in: query, description: As elsewhere; by default all that is kept., schema: {type: string}}
        - *until
        - {name: event, in: query, description: One event or probe; all by default., schema: {type: string}}
        - *labels
        - *match
        - *focus
        - *lines
        - *plumbing
        - name: limit
          in: query
          description: Most events. The default is 100 for `json`, and for a trace 20000, which is the most.
          schema: {type: integer, minimum: 1}
        - name: format
          in: query
          description: "`perfetto` is another name for `trace`."
          schema: {enum: [json, trace, perfetto], default: json}
      responses:
        "200":
          description: The events.
          content:
            application/json:
              schema: {oneOf: [{$ref: "#/components/schemas/Recording"}, {$ref: "#/components/schemas/Trace"}]}
        default: *error

  /labels:
    get:
      summary: The labels that the caller can select and group by
      x-access: restricted
      parameters: [*from, *until, *event, *labels, *match]
      responses:
        "200":
          description: Their names, sorted.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Reply"}]
                required: [labels]
                properties:
                  labels: &strings {type: array, items: {type: string}}
        default: *error

  /labels/{name}:
    get:
      summary: The values that a label has among the selected samples
      x-access: restricted
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - *from
        - *until
        - *event
        - *labels
        - *match
        - *focus
      responses:
        "200":
          description: The values, sorted.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Reply"}]
                required: [label, values]
                properties:
                  label: {type: string}
                  values: *strings
        default: *error

  /events:
    get:
      summary: The values that `event` can take
      x-access: restricted
      responses:
        "200":
          description: "`cpu` comes first, and is all that a restricted caller gets."
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Reply"}]
                required: [events]
                properties:
                  events:
                    type: array
                    items:
                      type: object
                      required: [name, unit]
                      properties:
                        name: {type: string}
                        unit: {$ref: "#/components/schemas/Unit"}
        default: *error

  /status:
    get:
      summary: What works, what was lost, and what perfd costs
      x-access: restricted
      responses:
        "200":
          description: perfd's state.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: *error

  /healthz:
    get:
      summary: Whether perfd is sampling
      x-access: anyone
      responses:
        "200":
          description: It is. Otherwise the status is 503.
          content: {text/plain: {schema: {const: "ok\n"}}}
        default: *error

  /token:
    get:
      summary: The token
      x-access: admin
      responses:
        "200":
          description: Send it as `Authorization:` `Bearer TOKEN`, or as the Basic password.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Reply"}]
                required: [token]
                properties:
                  token: {type: string}
        default: *error

  /metrics:
    get:
      summary: Prometheus metrics
      x-access: restricted
      responses:
        "200":
          description: The text format, version 0.0.4.
          content: {text/plain: {schema: {type: string}}}
        default: *error

  /debug/pprof/profile:
    get:
      summary: The next seconds as pprof
      x-access: read
      parameters:
        - {name: seconds, in: query, schema: {type: integer, minimum: 1, maximum: 300, default: 30}}
        - *event
        - *labels
        - *match
        - *focus
        - *by
        - *limit
        - *lines
        - *plumbing
        - *max_nodes
      responses:
        "200":
          description: A gzipped pprof profile.
          content: {application/octet-stream: {schema: {}}}
        default: *error

  /targets:
    get:
      summary: Prometheus HTTP service discovery, one pprof target a container
      x-access: restricted
      parameters:
        - {name: from, in: query, description: Containers sampled since then., schema: {type: string, default: -10m}}
        - *until
        - *labels
        - *match
      responses:
        "200":
          description: The targets.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [targets, labels]
                  properties:
                    targets: *strings
                    labels: {$ref: "#/components/schemas/Labels"}
        default: *error

  /querier.v1.QuerierService/{method}:
    post:
      summary: The calls of Grafana's Pyroscope data source
      description: Unary Connect calls. The messages are in daemon/api/querier.proto.
      x-access: read
      parameters:
        - name: method
          in: path
          required: true
          schema:
            enum: [ProfileTypes, LabelNames, LabelValues, Series, SelectMergeStacktraces, SelectMergeProfile,
                   SelectSeries, Diff, GetProfileStats]
      requestBody:
        content: &connect
          application/proto: {schema: {}}
          application/json: {schema: {type: object}}
      responses:
        "200":
          description: The call's response, encoded as the request was.
          content: *connect
        default:
          description: A Connect error.
          content:
            application/json:
              schema:
                type: object
                required: [code, message]
                properties:
                  code: {type: string}
                  message: {type: string}

  /:
    get:
      summary: The web page
      x-access: restricted
      responses:
        "200":
          description: The page. A caller from elsewhere gets a Basic challenge, with the token as the password.
          content: {text/html: {schema: {type: string}}}
        default: *error

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: The token is the password; the user name is ignored.}

  responses:
    Error:
      description: |
        400 bad parameter, 401 token missing or wrong, 403 not allowed, 404, 405, 413 and 414 too long, 422 past
        a query's budget, 429 too many requests at once, 503 timed out or stopping.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: string, description: "What is wrong, and what would be right."}

  parameters:
    from:
      name: from
      in: query
      description: "`now`, `-90s`, `now-1h`, RFC 3339, or Unix seconds or milliseconds."
      schema: {type: string, default: -60s}
    until: {name: until, in: query, description: The end of the range; not included., schema: {type: string, default: now}}
    event: {name: event, in: query, description: One of /events., schema: {type: string, default: cpu}}
    labels:
      name: labels
      in: query
      description: Any of /labels as a parameter of its own, such as `pid=812` or `cgroup=/system.slice`.
      style: form
      explode: true
      schema: {$ref: "#/components/schemas/Labels"}
    match: {name: match, in: query, description: 'A Prometheus selector: `{comm=~"php.*"}`.', schema: {type: string}}
    focus: {name: focus, in: query, description: Only stacks with a function that matches., schema: {type: string}}
    by: {name: by, in: query, description: "Labels to group by, with commas.", schema: {type: string, default: cgroup}}
    limit: {name: limit, in: query, description: Most groups., schema: {type: integer, default: 100}}
    lines: {name: lines, in: query, description: Keep a function's lines apart., schema: {type: boolean}}
    plumbing: {name: plumbing, in: query, description: Show interpreters' own frames., schema: {type: boolean}}
    max_nodes:
      name: max_nodes
      in: query
      description: |
        Past this many nodes, the rarest count as their callers' self. 0 keeps all. The default is 16384 for
        `json` and `html`, and 0 for `folded` and `pprof`.
      schema: {type: integer, minimum: 0}

  schemas:
    Count: {type: integer, minimum: 0}
    Time: {type: string, format: date-time}
    Unit: {enum: [nanoseconds, count]}
    Kind: {enum: [native, kernel, managed, plumbing]}
    Labels: {type: object, additionalProperties: {type: string}}
    Identity:
      type: object
      required: [dev, inode]
      properties:
        dev: &count {$ref: "#/components/schemas/Count"}
        inode: *count

    Range:
      description: What an answer rests on.
      type: object
      required: [from, until, covered_seconds, resolution_seconds]
      properties:
        from: &time {$ref: "#/components/schemas/Time"}
        until: *time
        covered_seconds: {type: number, description: The part of the range in which perfd was sampling.}
        resolution_seconds: {type: number}
        notice: {type: string, description: A sentence on any detail that is missing.}

    Amount:
      description: "`cpu_seconds` and `cores` for the event `cpu`; `value` and `unit` for the others."
      type: object
      required: [samples, kernel_samples]
      oneOf: [{required: [cpu_seconds, cores]}, {required: [value, unit]}]
      properties:
        samples: *count
        kernel_samples: *count
        cpu_seconds: {type: number}
        cores: {type: number}
        value: *count
        unit: {type: string}

    Extent:
      description: The range, and the total of the selection.
      allOf: [{$ref: "#/components/schemas/Range"}, {$ref: "#/components/schemas/Amount"}]
      required: [event, lost]
      properties:
        event: {type: string}
        lost: {type: integer, description: Samples lost on the whole host.}
        unattributed: {type: integer, description: Samples in history that have given up a label that was needed.}

    Reply:
      type: object
      required: [api, restricted]
      properties:
        api: {const: 1}
        restricted: {type: boolean}
        hint: {type: string, description: "If restricted, how to get more."}

    Group:
      allOf: [{$ref: "#/components/schemas/Amount"}]
      required: [labels, ids]
      properties:
        labels: {$ref: "#/components/schemas/Labels"}
        ids: &ids {type: object, additionalProperties: {$ref: "#/components/schemas/Identity"}}
        started: {$ref: "#/components/schemas/Time", description: Tells apart two uses of a pid or an inode.}

    Other:
      description: The groups past the limit. Absent if there are none.
      allOf: [{$ref: "#/components/schemas/Amount"}]
      required: [groups]
      properties:
        groups: *count

    Function:
      type: object
      required: [name, kind]
      properties:
        name: {type: string}
        file: {type: string, description: The binary's base name.}
        kind: {$ref: "#/components/schemas/Kind"}
        source: {type: string}
        line: {type: integer}

    Samples:
      allOf: [{$ref: "#/components/schemas/Reply"}, {$ref: "#/components/schemas/Extent"}]
      required: [groups]
      properties:
        other: {$ref: "#/components/schemas/Other"}
        groups:
          type: array
          items:
            allOf: [{$ref: "#/components/schemas/Group"}]
            properties:
              limit_cores: {type: number, description: Absent if there is no limit or it is not known.}
              throttled_seconds: {type: number}
              pressure_seconds: {type: number}
              functions:
                description: Absent for a restricted caller. Weights are samples for `cpu`, else in the event's unit.
                type: array
                items:
                  allOf: [{$ref: "#/components/schemas/Function"}]
                  required: [self, total]
                  properties: {self: *count, total: *count}
              processes:
                description: Absent for a caller from whom /proc hides them.
                type: array
                items:
                  type: object
                  required: [samples]
                  properties:
                    pid: {type: integer}
                    comm: {type: string}
                    samples: *count
                    value: *count
                    started: *time
                    pidns: {$ref: "#/components/schemas/Identity"}
                    cgroupns: {$ref: "#/components/schemas/Identity"}

    Row:
      description: |
        A node of a flame graph. Rows come depth first, siblings by name. The first is the root, `total`. If the
        stacks are grouped, level 1 has the groups, busiest first. `value` and `self` are in the reply's `unit`.
      type: object
      required: [level, label, value, self, samples, kind]
      properties:
        level: *count
        label: {type: string}
        value: *count
        self: *count
        samples: {type: integer, description: "In this node and below it."}
        kind: {enum: [root, group, native, kernel, managed, plumbing]}
        file: {type: string}
        labels: {$ref: "#/components/schemas/Labels", description: Of a group.}

    Profile:
      allOf: [{$ref: "#/components/schemas/Reply"}, {$ref: "#/components/schemas/Extent"}]
      required: [unit, rows]
      properties:
        unit: {$ref: "#/components/schemas/Unit"}
        rows: {type: array, minItems: 1, items: {$ref: "#/components/schemas/Row"}}

    Points:
      description: One a step. null where perfd was not sampling, or the figure is not known.
      type: array
      items: {type: [number, "null"]}

    Line:
      required: [values]
      properties:
        values: {$ref: "#/components/schemas/Points", description: In the reply's `unit`.}
        limit_cores: {$ref: "#/components/schemas/Points", description: null also where there is no limit.}
        throttled_seconds: {$ref: "#/components/schemas/Points"}
        pressure_seconds: {$ref: "#/components/schemas/Points"}

    Series:
      allOf: [{$ref: "#/components/schemas/Reply"}, {$ref: "#/components/schemas/Extent"}]
      required: [unit, step_seconds, times, covered, groups]
      properties:
        unit: {enum: [cores, nanoseconds, count], description: "`cores` for `cpu`; otherwise the sum in each step."}
        step_seconds: {type: number}
        times: {type: array, items: {type: number}, description: The start of each step in Unix seconds.}
        covered: {type: array, items: {type: number}, description: The seconds of each step that were sampled.}
        groups:
          type: array
          items: {allOf: [{$ref: "#/components/schemas/Group"}, {$ref: "#/components/schemas/Line"}]}
        other: {allOf: [{$ref: "#/components/schemas/Other"}, {$ref: "#/components/schemas/Line"}]}

    Change:
      description: |
        `cores`, `base_cores` and `delta_cores` where the unit is nanoseconds; otherwise `rate`, `base_rate` and
        `delta_rate`, in events a second. A share is of its side's total, from 0 to 1.
      type: object
      required: [samples, base_samples, share, base_share, delta_share, noise, share_noise]
      oneOf: [{required: [cores, base_cores, delta_cores]}, {required: [rate, base_rate, delta_rate]}]
      properties:
        samples: *count
        base_samples: *count
        cores: {type: number}
        base_cores: {type: number}
        delta_cores: {type: number}
        rate: {type: number}
        base_rate: {type: number}
        delta_rate: {type: number}
        share: {type: number}
        base_share: {type: number}
        delta_share: {type: number}
        noise: {type: boolean, description: Sampling alone could have made the change in cores or rate.}
        share_noise: {type: boolean, description: The same for the change in share.}

    Diff:
      allOf: [{$ref: "#/components/schemas/Reply"}, {$ref: "#/components/schemas/Extent"}]
      required: [unit, base, total, functions, stacks, rows]
      properties:
        unit: {$ref: "#/components/schemas/Unit"}
        base: {$ref: "#/components/schemas/Extent"}
        total: {$ref: "#/components/schemas/Change"}
        functions:
          description: The change is in the function's own time, and `total` takes in what it calls.
          type: array
          items:
            allOf: [{$ref: "#/components/schemas/Function"}, {$ref: "#/components/schemas/Change"}]
            required: [total]
            properties:
              total: {$ref: "#/components/schemas/Change"}
        stacks:
          type: array
          items:
            allOf: [{$ref: "#/components/schemas/Change"}]
            required: [frames]
            properties:
              frames: {type: array, items: {type: string}, description: Outermost first.}
        rows:
          description: Both sides as one flame graph. The values are not scaled to the sides' lengths.
          type: array
          minItems: 1
          items:
            allOf: [{$ref: "#/components/schemas/Row"}]
            required: [base_value, base_self, base_samples]
            properties: {base_value: *count, base_self: *count, base_samples: *count}

    Counters:
      allOf: [{$ref: "#/components/schemas/Reply"}, {$ref: "#/components/schemas/Range"}]
      required: [counters, ratios, unsupported]
      properties:
        counters:
          description: Groups past the limit are summed in last rows with no labels.
          type: array
          items:
            type: object
            required: [event, labels, raw, enabled_ns, running_ns, value, estimated]
            properties:
              event: {type: string}
              labels: {$ref: "#/components/schemas/Labels"}
              ids: *ids
              raw: *count
              enabled_ns: *count
              running_ns: *count
              value: {type: [integer, "null"], description: Scaled by enabled over running; null if it never ran.}
              estimated: {type: boolean}
        ratios:
          description: For each group that has both counters of a ratio.
          type: array
          items:
            type: object
            required: [labels]
            properties:
              labels: {$ref: "#/components/schemas/Labels"}
              ids: *ids
              ipc: {type: number}
              cache_miss_rate: {type: number, description: cache-misses over cache-references}
              branch_miss_rate: {type: number, description: branch-misses over branches}
              cache_mpki: {type: number, description: cache-misses in a thousand instructions}
              branch_mpki: {type: number, description: branch-misses in a thousand instructions}
        unsupported:
          type: array
          items:
            type: object
            required: [event, reason]
            properties:
              event: {type: string}
              reason: {type: string}

    NewProbe:
      type: object
      required: [probe]
      additionalProperties: false
      properties:
        probe: {type: string, examples: ["uprobe:/usr/bin/db:run_query", "tracepoint:sched:sched_switch"]}
        name: {type: string, description: What `event` selects it by. By default its symbol.}
        cgroup: {type: string, description: "Only its hits count, and a path is its container's."}
        seconds: {type: integer, minimum: 1, maximum: 2592000, default: 600}
        record: {type: boolean, description: "Keep it in the flight recorder, and not in history."}

    Probes:
      allOf: [{$ref: "#/components/schemas/Reply"}]
      required: [probes]
      properties:
        probes:
          type: array
          items:
            type: object
            required: [name, probe, count, state, record]
            properties:
              name: {type: string}
              probe: {type: string}
              cgroup: {type: string}
              record: {type: boolean}
              count: *count
              state: {enum: [placing, active, waiting]}
              reason: {type: string, description: Why it is waiting.}
              expires: *time
        error: {type: string, description: The errors of `failed` in one text.}
        failed:
          type: array
          items:
            type: object
            required: [name, probe, error]
            properties: {name: {type: string}, probe: {type: string}, error: {type: string}}

    Recording:
      description: From `from` to `until`, no event is missing. Some rings may reach further back.
      allOf: [{$ref: "#/components/schemas/Reply"}]
      required: [from, until, events]
      properties:
        from: *time
        until: *time
        events:
          type: array
          items:
            type: object
            required: [event, time, monotonic_ns, cpu, count, labels, truncated, stack]
            properties:
              event: {type: string}
              time: *time
              monotonic_ns: *count
              cpu: *count
              count: {type: integer, description: "The event's count on this CPU, this one included."}
              pid: *count
              tid: *count
              labels: {$ref: "#/components/schemas/Labels"}
              truncated: {type: boolean}
              stack: {type: array, description: Outermost first., items: {$ref: "#/components/schemas/Function"}}

    Trace:
      description: The Trace Event Format, with an instant for each event. Times are on CLOCK_MONOTONIC.
      type: object
      required: [traceEvents]
      properties:
        traceEvents: {type: array, items: {type: object}}

    Status:
      description: |
        Every other field is a section of figures, such as `samples`, `lost`, `stacks`, `rings`, `symbols`,
        `tasks` or `http`. /metrics serves the same figures, with a line of help for each.
      allOf: [{$ref: "#/components/schemas/Reply"}]
      required: [version, host, kernel, cpus, started, uptime_seconds, sampling, frequency, access, oldest,
                 features, cost]
      properties:
        api: true
        restricted: true
        hint: true
        version: {type: string}
        host: {type: string}
        kernel: {type: string}
        cpus: {type: integer}
        started: *time
        uptime_seconds: {type: number}
        sampling: {type: boolean}
        frequency: {type: integer, description: As configured.}
        access: {enum: [restricted, read, admin], description: The caller's.}
        oldest: {type: [string, "null"], description: The start of the oldest data held.}
        features:
          type: object
          additionalProperties:
            type: object
            required: [enabled]
            properties:
              enabled: {type: boolean}
              reason: {type: string, description: "Why it is off, and the cure. Not for restricted callers."}
        cost:
          description: Of perfd and its child processes, since the start.
          type: object
          required: [cpu_seconds, cores, memory_bytes, processes]
          properties:
            cpu_seconds: {type: number}
            cores: {type: number}
            memory_bytes: {type: integer, description: "Anonymous and shared memory, without the rings."}
            processes: {type: integer}
      additionalProperties: {type: object, additionalProperties: {type: integer}}
