openapi: 3.1.0
info:
  title: Netweir
  description: Runs Python spiders as jobs and as realtime calls. Bodies are JSON whatever their Content-Type, and every error is an RFC 9457 problem document.
  version: 0.1.0
paths:
  /check:
    get:
      tags:
      - realtime
      summary: Check contracts, with the options in the query.
      operationId: check_by_query
      parameters:
      - name: spider
        in: query
        description: By default, every spider.
        required: false
        schema:
          type: string
      - name: project
        in: query
        description: By default, every project.
        required: false
        schema:
          type: string
      - name: timeout
        in: query
        description: Seconds for each spider, 120 by default.
        required: false
        schema:
          type: number
          format: double
      responses:
        '200':
          description: The results, whether they hold or not.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CheckReport'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - realtime
      summary: Check contracts. The cache is never read.
      operationId: check
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CheckOptions'
        required: true
      responses:
        '200':
          description: The results, whether they hold or not.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CheckReport'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /checks:
    get:
      tags:
      - schedules
      summary: List the runs of scheduled checks, newest first.
      operationId: list_checks
      parameters:
      - name: project
        in: query
        required: false
        schema:
          type: string
      - name: spider
        in: query
        required: false
        schema:
          type: string
      - name: state
        in: query
        required: false
        schema:
          type: string
          enum:
          - pending
          - running
          - paused
          - finished
          - failed
          - cancelled
      - name: schedule
        in: query
        description: The id of the schedule that made them.
        required: false
        schema:
          type: string
      - name: limit
        in: query
        description: The most in the page.
        required: false
        schema:
          type: integer
          default: 100
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CheckPage'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /checks/{id}:
    get:
      tags:
      - schedules
      summary: Get one run of a scheduled check.
      operationId: get_check
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Hold the reply until the job or check ends, for at most this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 86400
          minimum: 0
      responses:
        '200':
          description: The check.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Check'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /crawl:
    post:
      tags:
      - jobs
      summary: Start a job.
      operationId: crawl
      parameters:
      - name: wait
        in: query
        description: Hold the reply until the job or check ends, for at most this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 86400
          minimum: 0
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewJob'
        required: true
      responses:
        '200':
          description: It ended within `wait`; or, without `wait`, this `id` and body were sent before.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: The job is on disk.
          headers:
            Location:
              schema:
                type: string
              description: The job's path.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /crawl.json:
    get:
      tags:
      - scrapyrt
      summary: Run a spider as ScrapyRT does, with the parameters in the query.
      operationId: crawl_by_query
      parameters:
      - name: spider_name
        in: query
        required: true
        schema:
          type: string
      - name: url
        in: query
        description: Required without `spider_start`.
        required: false
        schema:
          type: string
      - name: callback
        in: query
        description: '`parse` by default.'
        required: false
        schema:
          type: string
      - name: errback
        in: query
        required: false
        schema:
          type: string
      - name: max_requests
        in: query
        description: The most pages to fetch; 0 is no limit.
        required: false
        schema:
          type: integer
          format: int64
      - name: spider_start
        in: query
        description: Any text runs the spider's start requests first.
        required: false
        schema:
          type: string
      - name: crawl_args
        in: query
        description: 'The spider''s arguments: a JSON object, as text.'
        required: false
        schema:
          type: string
      - name: project
        in: query
        description: Needed only when several projects have the spider.
        required: false
        schema:
          type: string
      - name: timeout
        in: query
        description: Seconds for the whole call, 1000 by default.
        required: false
        schema:
          type: number
          format: double
      responses:
        '200':
          description: '`status`, `items`, `items_dropped`, `stats` and `spider_name`; and `errors` and `warnings` if there are any.'
          content:
            application/json:
              schema:
                type: object
        default:
          description: Refused.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ScrapyrtError'
    post:
      tags:
      - scrapyrt
      summary: Run a spider as ScrapyRT does.
      operationId: crawl
      requestBody:
        description: The parameters of GET, with `url`, `callback`, `errback` and the other keywords of `scrapy.Request` in the object `request`.
        content:
          application/json:
            schema:
              type: object
        required: true
      responses:
        '200':
          description: As for GET.
          content:
            application/json:
              schema:
                type: object
        default:
          description: Refused.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ScrapyrtError'
  /drain:
    get:
      tags:
      - service
      summary: See whether this node is draining.
      operationId: get_drain
      responses:
        '200':
          description: How the node stands.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Drain'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - service
      summary: Start no more jobs on this node, and let those that are running end.
      operationId: drain
      parameters:
      - name: wait
        in: query
        description: Hold the reply until no job is running, for at most this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 86400
          minimum: 0
      responses:
        '200':
          description: How the node stands.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Drain'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - service
      summary: Go back to starting jobs on this node.
      operationId: undrain
      responses:
        '200':
          description: How the node stands.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Drain'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /healthz:
    get:
      tags:
      - service
      summary: Check that the service is alive. It needs no token.
      operationId: health
      responses:
        '200':
          description: It is.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
      security:
      - {}
  /jobs:
    get:
      tags:
      - jobs
      summary: List jobs, newest first.
      operationId: list_jobs
      parameters:
      - name: project
        in: query
        required: false
        schema:
          type: string
      - name: spider
        in: query
        required: false
        schema:
          type: string
      - name: state
        in: query
        required: false
        schema:
          type: string
          enum:
          - pending
          - running
          - paused
          - finished
          - failed
          - cancelled
      - name: schedule
        in: query
        description: The id of the schedule that made them.
        required: false
        schema:
          type: string
      - name: limit
        in: query
        description: The most in the page.
        required: false
        schema:
          type: integer
          default: 100
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/JobPage'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /jobs/{id}:
    get:
      tags:
      - jobs
      summary: Get a job.
      operationId: get_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Hold the reply until the job or check ends, for at most this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 86400
          minimum: 0
      responses:
        '200':
          description: The job.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - jobs
      summary: Delete a job, with its items and its log.
      operationId: delete_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: force
        in: query
        description: Drop its pending deliveries too.
        required: false
        schema:
          type: boolean
      responses:
        '204':
          description: It is gone.
        default:
          description: Refused; 409 if it is running, or a delivery is pending.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /jobs/{id}/cancel:
    post:
      tags:
      - jobs
      summary: Cancel a job. Items already stored are kept.
      operationId: cancel_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The job, once it has stopped.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: Refused; 409 if it had finished or failed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /jobs/{id}/deliver:
    post:
      tags:
      - jobs
      summary: Try a job's pending and failed deliveries again at once.
      operationId: deliver_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The job.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /jobs/{id}/events:
    get:
      tags:
      - jobs
      summary: 'Follow a job as server-sent events: `state`, `stats`, `item`, `log`, `reset` and, last, `end`.'
      operationId: get_events
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: Last-Event-ID
        in: header
        description: The id of the last event received, to go on after it.
        required: false
        schema:
          type: string
          pattern: ^([0-9]+-[0-9]+([.][0-9]{1,9})?(-end)?)?$
      responses:
        '200':
          description: Events, until the job ends.
          content:
            text/event-stream: {}
        '204':
          description: '`Last-Event-ID` is that of the job''s `end`.'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /jobs/{id}/items:
    get:
      tags:
      - jobs
      summary: Get the items that a job has stored so far.
      operationId: get_items
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: offset
        in: query
        description: Items to skip.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: edition
        in: query
        description: |-
          The `Netweir-Edition` of the items that `offset` counts. If a Scrapy job's new attempt has
          replaced them, the reply is 409.
        required: false
        schema:
          type: integer
          format: int32
          minimum: 0
      - name: limit
        in: query
        description: The most items to give.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: follow
        in: query
        description: Go on giving items as they are stored, until the job ends. Not for a table.
        required: false
        schema:
          type: boolean
      - name: format
        in: query
        description: JSON Lines by default.
        required: false
        schema:
          type: string
          enum:
          - jsonl
          - json
          - csv
          - xml
          - html
          - parquet
      responses:
        '200':
          description: The items.
          headers:
            Netweir-Edition:
              schema:
                type: integer
                format: int32
                minimum: 0
              description: It changes when the items are replaced.
          content:
            application/x-ndjson: {}
            application/json: {}
            text/csv: {}
            application/xml: {}
            application/vnd.apache.parquet: {}
            text/html: {}
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /jobs/{id}/log:
    get:
      tags:
      - jobs
      summary: Get a job's log so far.
      operationId: get_log
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: offset
        in: query
        description: Lines to skip.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: limit
        in: query
        description: The most lines to give.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: follow
        in: query
        description: Go on giving lines as they are stored, until the job ends.
        required: false
        schema:
          type: boolean
      responses:
        '200':
          description: Lines of text.
          content:
            text/plain: {}
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /jobs/{id}/pause:
    post:
      tags:
      - jobs
      summary: Pause a pending or running job. It gives up its slot, and its clocks stop.
      operationId: pause_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The job, once it has stopped.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: Refused; 409 if it had ended.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /jobs/{id}/rerun:
    post:
      tags:
      - jobs
      summary: Start a new job with this one's spider, inputs and webhook, secrets included.
      operationId: rerun_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '202':
          description: The new job is on disk.
          headers:
            Location:
              schema:
                type: string
              description: The new job's path.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /jobs/{id}/resume:
    post:
      tags:
      - jobs
      summary: Go on with a paused, failed or cancelled job.
      operationId: resume_job
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The job, back in the queue.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: Refused; 409 if it had finished.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /metrics:
    get:
      tags:
      - service
      summary: Get the service's metrics.
      operationId: metrics
      responses:
        '200':
          description: OpenMetrics text.
          content:
            application/openmetrics-text: {}
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /nodes:
    get:
      tags:
      - service
      summary: List the nodes. On SQLite there is one.
      operationId: list_nodes
      responses:
        '200':
          description: The list.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Nodes'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /openapi.yaml:
    get:
      tags:
      - service
      summary: Get this document.
      operationId: specification
      responses:
        '200':
          description: OpenAPI.
          content:
            application/yaml: {}
  /parse:
    get:
      tags:
      - realtime
      summary: Run one page through a spider, with the options in the query. As a WebSocket, it gives events.
      operationId: parse_by_query
      parameters:
      - name: url
        in: query
        description: The page to fetch.
        required: true
        schema:
          type: string
      - name: format
        in: query
        description: Reply with the items alone, in this format.
        required: false
        schema:
          type: string
          enum:
          - jsonl
          - json
          - csv
          - xml
          - html
          - parquet
      - name: spider
        in: query
        description: By default, the one spider whose `allowed_domains` cover the URL.
        required: false
        schema:
          type: string
      - name: project
        in: query
        description: Needed only when several projects have the spider.
        required: false
        schema:
          type: string
      - name: callback
        in: query
        description: The method to call. By default the spider's rules, or `parse` if it has none.
        required: false
        schema:
          type: string
      - name: rules
        in: query
        description: Handle the page as the rule that would lead to it does.
        required: false
        schema:
          type: boolean
      - name: pipelines
        in: query
        description: Send the items through the spider's pipelines.
        required: false
        schema:
          type: boolean
      - name: depth
        in: query
        description: Levels to fetch. 1, the default, is the page alone.
        required: false
        schema:
          type: integer
          format: int32
          minimum: 0
      - name: max_requests
        in: query
        description: The most pages to fetch.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: timeout
        in: query
        description: Seconds for the whole call, 30 by default.
        required: false
        schema:
          type: number
          format: double
      - name: method
        in: query
        description: The request's HTTP method, GET by default.
        required: false
        schema:
          type: string
      - name: body
        in: query
        description: The request's body.
        required: false
        schema:
          type: string
      - name: args
        in: query
        description: |2-
           For the spider's constructor.
          A JSON object, as text.
        required: false
        schema:
          type: string
      - name: settings
        in: query
        description: |2-
           Changes to the spider's settings.
          A JSON object, as text.
        required: false
        schema:
          type: string
      - name: meta
        in: query
        description: |2-
           The request's `meta`.
          A JSON object, as text.
        required: false
        schema:
          type: string
      - name: cb_kwargs
        in: query
        description: |2-
           Keyword arguments for the callback.
          A JSON object, as text.
        required: false
        schema:
          type: string
      - name: headers
        in: query
        description: |2-
           The request's headers.
          A JSON object, as text.
        required: false
        schema:
          type: string
      - name: cookies
        in: query
        description: |2-
           The request's cookies.
          A JSON object, as text.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: 'What came out or, with `format`, the items alone. With `Accept: text/event-stream`, events as they come: `item`, `request`, `dropped`, `failed` and, last, `end` or `problem`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Reply'
            application/x-ndjson: {}
            text/csv: {}
            application/xml: {}
            text/html: {}
            application/vnd.apache.parquet: {}
            text/event-stream: {}
        '204':
          description: An event stream was asked for again, with `Last-Event-ID`.
        default:
          description: As for POST.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - realtime
      summary: Run one page through a spider.
      operationId: parse
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ParseOptions'
        required: true
      responses:
        '200':
          description: 'What came out or, with `format`, the items alone. With `Accept: text/event-stream`, events as they come: `item`, `request`, `dropped`, `failed` and, last, `end` or `problem`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Reply'
            application/x-ndjson: {}
            text/csv: {}
            application/xml: {}
            text/html: {}
            application/vnd.apache.parquet: {}
            text/event-stream: {}
        '204':
          description: An event stream was asked for again, with `Last-Event-ID`.
        default:
          description: Refused; or 502 if the page could not be fetched, 500 if its callback raised and 504 at the deadline, each with the members of a reply too.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /saved-spiders/{name}:
    delete:
      tags:
      - service
      summary: Stop a cluster's nodes writing a spider that the sample editor has saved. Its files stay.
      operationId: forget_saved_spider
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      - name: project
        in: query
        description: Only this project's.
        required: false
        schema:
          type: string
      responses:
        '204':
          description: The database no longer holds it.
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /schedules:
    get:
      tags:
      - schedules
      summary: List schedules, newest first.
      operationId: list_schedules
      parameters:
      - name: limit
        in: query
        description: The most schedules in the page.
        required: false
        schema:
          type: integer
          default: 100
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next` of the page before.
        required: false
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SchedulePage'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - schedules
      summary: Create a schedule.
      operationId: create_schedule
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Definition'
        required: true
      responses:
        '201':
          description: It is on disk.
          headers:
            Location:
              schema:
                type: string
              description: The schedule's path.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Schedule'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /schedules/{id}:
    get:
      tags:
      - schedules
      summary: Get a schedule, with its next and last runs.
      operationId: get_schedule
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The schedule.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Schedule'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    put:
      tags:
      - schedules
      summary: Create or replace the schedule of this id. Sending the same again changes nothing.
      operationId: put_schedule
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Definition'
        required: true
      responses:
        '200':
          description: It was there.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Schedule'
        '201':
          description: It is new.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Schedule'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - schedules
      summary: Delete a schedule. Its jobs and checks stay.
      operationId: delete_schedule
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '204':
          description: It is gone.
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    patch:
      tags:
      - schedules
      summary: Replace the fields that the body has. Null takes one away.
      operationId: change_schedule
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Definition'
        required: true
      responses:
        '200':
          description: The schedule.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Schedule'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /schedules/{id}/pause:
    post:
      tags:
      - schedules
      summary: Stop a schedule firing. Its runs go on.
      operationId: pause_schedule
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The schedule.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Schedule'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /schedules/{id}/resume:
    post:
      tags:
      - schedules
      summary: Let a paused schedule fire again, from now on.
      operationId: resume_schedule
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The schedule.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Schedule'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /schedules/{id}/run:
    post:
      tags:
      - schedules
      summary: Fire a schedule now, paused or not.
      operationId: run_schedule
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      - name: wait
        in: query
        description: Hold the reply until the job or check ends, for at most this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 86400
          minimum: 0
      responses:
        '200':
          description: It ended within `wait`.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        '202':
          description: The job or check is on disk.
          headers:
            Location:
              schema:
                type: string
              description: Its path.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        default:
          description: Refused; 409 if the overlap rule skips it.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /spiders:
    get:
      tags:
      - service
      summary: List the spiders, the projects' own routes, and the files that did not load.
      operationId: list_spiders
      parameters:
      - name: project
        in: query
        description: Only this project's.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: The lists.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Spiders'
        default:
          description: Refused.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
components:
  schemas:
    Check:
      type: object
      description: One run of a scheduled check.
      required:
      - id
      - schedule
      - state
      - run_at
      - deliveries
      properties:
        deliveries:
          type: array
          items:
            $ref: '#/components/schemas/Delivery'
        finished_at:
          type:
          - string
          - 'null'
          format: date-time
        id:
          type: string
        project:
          type:
          - string
          - 'null'
        report:
          oneOf:
          - $ref: '#/components/schemas/CheckReport'
            description: What `/check` would have answered, once it has ended.
          - type: 'null'
        run_at:
          type: string
          format: date-time
        schedule:
          type: string
        spider:
          type:
          - string
          - 'null'
        started_at:
          type:
          - string
          - 'null'
          format: date-time
        state:
          $ref: '#/components/schemas/State'
          description: '`finished` if every contract held, and otherwise `failed`.'
    CheckOptions:
      type: object
      properties:
        project:
          type:
          - string
          - 'null'
          description: By default, every project.
        spider:
          type:
          - string
          - 'null'
          description: By default, every spider.
        timeout:
          type:
          - number
          - 'null'
          format: double
          description: Seconds for each spider, 120 by default.
      additionalProperties: false
    CheckPage:
      type: object
      required:
      - checks
      properties:
        checks:
          type: array
          items:
            $ref: '#/components/schemas/Check'
          description: Newest first.
        next:
          type:
          - integer
          - 'null'
          format: int64
          description: The `cursor` of the next page; null on the last.
    CheckReport:
      type: object
      description: What came of a check.
      required:
      - ok
      - ran
      - failures
      - errors
      - results
      properties:
        errors:
          type: integer
          minimum: 0
        failures:
          type: integer
          minimum: 0
        ok:
          type: boolean
          description: Whether there was neither a failure nor an error.
        ran:
          type: integer
          minimum: 0
        results:
          type: array
          items:
            $ref: '#/components/schemas/Checked'
          description: By spider, callback and line.
    Checked:
      type: object
      description: What came of one contract.
      required:
      - spider
      - outcome
      properties:
        callback:
          type:
          - string
          - 'null'
          description: Null if the spider could not be checked at all.
        contract:
          type:
          - string
          - 'null'
          description: |-
            A hook, such as `@scrapes post-hook`; a wrong line or a page that never arrived, such as
            `@url`; or `callback` if that raised.
        message:
          type:
          - string
          - 'null'
          description: Null if it passed.
        outcome:
          $ref: '#/components/schemas/Verdict'
        spider:
          type: string
          description: The spider's name, or the file if that did not load.
        traceback:
          type:
          - string
          - 'null'
        url:
          type:
          - string
          - 'null'
          description: The page.
    CrawlError:
      type: object
      required:
      - kind
      - message
      properties:
        kind:
          type: string
          description: The kind of failed download, such as `timeout`, or the class of the exception.
        message:
          type: string
        traceback:
          type:
          - string
          - 'null'
        url:
          type:
          - string
          - 'null'
    Definition:
      type: object
      description: It has one of `cron` and `every`, and one of `crawl` and `check`.
      properties:
        check:
          oneOf:
          - $ref: '#/components/schemas/ScheduledCheck'
          - type: 'null'
        crawl:
          oneOf:
          - $ref: '#/components/schemas/ScheduledCrawl'
          - type: 'null'
        cron:
          type:
          - string
          - 'null'
          description: Five fields, or six with seconds first, or a name such as `@daily`.
        every:
          type:
          - number
          - 'null'
          format: double
          description: Seconds between two firings.
          maximum: 1000000000
          minimum: 0.1
        overlap:
          oneOf:
          - $ref: '#/components/schemas/Overlap'
          - type: 'null'
        paused:
          type:
          - boolean
          - 'null'
          description: Left out, a new schedule is not paused and an existing one stays as it is.
        timezone:
          type:
          - string
          - 'null'
          description: The IANA zone that `cron` is read in; UTC by default.
        webhook:
          type:
          - string
          - 'null'
          description: Called when each run ends, in place of the service's `--webhook`.
      additionalProperties: false
    Delivery:
      type: object
      description: A feed to write or a webhook to call.
      required:
      - kind
      - target
      - state
      - attempts
      properties:
        attempts:
          type: integer
          format: int64
        delivered_at:
          type:
          - string
          - 'null'
          format: date-time
        error:
          type:
          - string
          - 'null'
          description: Why the last attempt failed, or why it was skipped.
        kind:
          $ref: '#/components/schemas/DeliveryKind'
        next_attempt_at:
          type:
          - string
          - 'null'
          format: date-time
        state:
          $ref: '#/components/schemas/DeliveryState'
        target:
          type: string
          description: The file, object or URL, without credentials.
    DeliveryKind:
      type: string
      enum:
      - feed
      - webhook
    DeliveryState:
      type: string
      enum:
      - pending
      - delivered
      - failed
      - skipped
    Drain:
      type: object
      required:
      - draining
      - running
      properties:
        draining:
          type: boolean
          description: Whether this node leaves pending jobs alone.
        running:
          type: integer
          description: The jobs that it is running.
          minimum: 0
    Dropped:
      type: object
      description: An item that was left out on purpose.
      required:
      - item
      - reason
      properties:
        item:
          type: object
        reason:
          type: string
        url:
          type:
          - string
          - 'null'
          description: The page that it came from.
    ErrorTally:
      type: object
      required:
      - count
      - example
      properties:
        count:
          type: integer
          format: int64
          minimum: 0
        example:
          $ref: '#/components/schemas/CrawlError'
    Health:
      type: object
      required:
      - status
      properties:
        status:
          type: string
          description: Always `ok`.
    Job:
      type: object
      description: One run of a spider. Secrets in its inputs are shown as `***`.
      required:
      - id
      - project
      - spider
      - state
      - args
      - settings
      - priority
      - attempts
      - workers
      - stats
      - created_at
      - deliveries
      properties:
        args:
          type: object
        attempts:
          type: integer
          format: int64
          description: 1 once it has started, and one more after each crash, or resume of a job that had ended.
        created_at:
          type: string
          format: date-time
        deliveries:
          type: array
          items:
            $ref: '#/components/schemas/Delivery'
          description: Its feeds and webhooks, once it has ended.
        error:
          type:
          - string
          - 'null'
          description: Why it failed, in one line.
        finish_reason:
          type:
          - string
          - 'null'
          description: Why it ended, such as `finished`, `max_items`, `cancelled`, `not_started` or `crashed`.
        finished_at:
          type:
          - string
          - 'null'
          format: date-time
        id:
          type: string
        node:
          type:
          - string
          - 'null'
          description: The node that ran it last.
        priority:
          type: number
          format: double
        project:
          type: string
        run_at:
          type:
          - string
          - 'null'
          format: date-time
          description: It does not start, or go on, before this time.
        schedule:
          type:
          - string
          - 'null'
          description: The id of the schedule that made it.
        settings:
          type: object
        spider:
          type: string
        start_urls:
          type:
          - array
          - 'null'
          items:
            type: string
        started_at:
          type:
          - string
          - 'null'
          format: date-time
        state:
          $ref: '#/components/schemas/State'
        stats:
          $ref: '#/components/schemas/Stats'
        waiting:
          type:
          - string
          - 'null'
          description: 'Only while it is pending and no node can start it: why not.'
        workers:
          type: array
          items:
            type: string
          description: 'While it runs: the node of each of its workers.'
    JobPage:
      type: object
      required:
      - jobs
      properties:
        jobs:
          type: array
          items:
            $ref: '#/components/schemas/Job'
          description: Newest first.
        next:
          type:
          - integer
          - 'null'
          format: int64
          description: The `cursor` of the next page; null on the last.
    LoadError:
      type: object
      required:
      - project
      - file
      - message
      properties:
        file:
          type: string
        message:
          type: string
        project:
          type: string
    NewJob:
      type: object
      required:
      - spider
      properties:
        args:
          type:
          - object
          - 'null'
          description: For the spider's constructor.
        id:
          type:
          - string
          - 'null'
          description: An id of your own, which makes it safe to send the call again.
          pattern: ^[A-Za-z0-9_:-][A-Za-z0-9_.:-]{0,127}$
        priority:
          type:
          - integer
          - 'null'
          format: int32
          description: Higher starts first. 0 by default.
        project:
          type:
          - string
          - 'null'
          description: Needed only when several projects have the spider.
        run_at:
          oneOf:
          - $ref: '#/components/schemas/Time'
            description: 'It does not start before this time: RFC 3339 with an offset, or seconds since 1970.'
          - type: 'null'
        settings:
          type:
          - object
          - 'null'
          description: Changes to the spider's settings.
        spider:
          type: string
        start_urls:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Fetched in place of the spider's own start requests.
          minItems: 1
        webhook:
          type:
          - string
          - 'null'
          description: Called when the job ends, in place of the service's `--webhook`.
      additionalProperties: false
    Node:
      type: object
      description: One daemon.
      required:
      - name
      - version
      - state
      - since
      - last_seen
      - slots
      - running
      - jobs
      - projects
      properties:
        jobs:
          type: array
          items:
            type: string
          description: The ids of the jobs that it runs.
        last_seen:
          type: string
          format: date-time
        name:
          type: string
        projects:
          type: array
          items:
            type: string
        running:
          type: integer
          format: int64
          description: The slots in use.
        since:
          type: string
          format: date-time
          description: When it started, or came back after it was taken for dead.
        slots:
          type: integer
          format: int64
          description: Its `--max-jobs`.
        state:
          $ref: '#/components/schemas/NodeState'
          description: '`dead` if it was silent for longer than its `--node-timeout`.'
        version:
          type: string
          description: Its release of Netweir.
    NodeState:
      type: string
      enum:
      - alive
      - draining
      - stopped
      - dead
    Nodes:
      type: object
      required:
      - node
      - nodes
      properties:
        node:
          type: string
          description: The name of the one that answers.
        nodes:
          type: array
          items:
            $ref: '#/components/schemas/Node'
          description: By name. One that has stopped or died stays for an hour.
    Overlap:
      type: string
      description: What a firing does while an earlier run has not ended; `skip` by default.
      enum:
      - skip
      - queue
      - allow
    ParseOptions:
      type: object
      required:
      - url
      properties:
        args:
          type:
          - object
          - 'null'
          description: For the spider's constructor.
        body:
          type:
          - string
          - 'null'
          description: The request's body.
        callback:
          type:
          - string
          - 'null'
          description: The method to call. By default the spider's rules, or `parse` if it has none.
        cb_kwargs:
          type:
          - object
          - 'null'
          description: Keyword arguments for the callback.
        cookies:
          type:
          - object
          - 'null'
          description: The request's cookies.
        depth:
          type:
          - integer
          - 'null'
          format: int32
          description: Levels to fetch. 1, the default, is the page alone.
          minimum: 0
        format:
          oneOf:
          - type: string
            enum:
            - jsonl
            - json
            - csv
            - xml
            - html
            - parquet
          - type: 'null'
          description: Reply with the items alone, in this format.
        headers:
          type:
          - object
          - 'null'
          description: The request's headers.
        max_requests:
          type:
          - integer
          - 'null'
          format: int64
          description: The most pages to fetch.
          minimum: 0
        meta:
          type:
          - object
          - 'null'
          description: The request's `meta`.
        method:
          type:
          - string
          - 'null'
          description: The request's HTTP method, GET by default.
        pipelines:
          type:
          - boolean
          - 'null'
          description: Send the items through the spider's pipelines.
        project:
          type:
          - string
          - 'null'
          description: Needed only when several projects have the spider.
        rules:
          type:
          - boolean
          - 'null'
          description: Handle the page as the rule that would lead to it does.
        settings:
          type:
          - object
          - 'null'
          description: Changes to the spider's settings.
        spider:
          type:
          - string
          - 'null'
          description: By default, the one spider whose `allowed_domains` cover the URL.
        timeout:
          type:
          - number
          - 'null'
          format: double
          description: Seconds for the whole call, 30 by default.
        url:
          type: string
          description: The page to fetch.
      additionalProperties: false
    Problem:
      type: object
      description: An RFC 9457 problem document.
      required:
      - type
      - title
      - status
      - detail
      properties:
        detail:
          type: string
          description: What is wrong, and what to do about it.
        status:
          type: integer
          format: int32
          minimum: 0
        title:
          type: string
        type:
          type: string
          description: 'Always `about:blank`: the status says what kind of problem it is.'
    Reply:
      type: object
      description: What a realtime call gave.
      required:
      - spider
      - items
      - requests
      - dropped
      - errors
      - stats
      properties:
        dropped:
          type: array
          items:
            $ref: '#/components/schemas/Dropped'
          description: The items that were left out on purpose.
        errors:
          type: array
          items:
            $ref: '#/components/schemas/CrawlError'
        items:
          type: array
          items:
            type: object
        requests:
          type: array
          items:
            $ref: '#/components/schemas/Unfollowed'
          description: The requests that came out and were not fetched.
        spider:
          type: string
        stats:
          $ref: '#/components/schemas/Stats'
    Route:
      type: object
      description: A project's own route.
      required:
      - project
      - path
      - methods
      - file
      properties:
        description:
          type:
          - string
          - 'null'
          description: The first line of its docstring.
        file:
          type: string
          description: From the project's root.
        methods:
          type: array
          items:
            type: string
        path:
          type: string
          description: Where it is served.
        project:
          type: string
    Run:
      type: object
      description: A job or a check that a schedule made.
      required:
      - id
      - location
      - state
      - run_at
      properties:
        id:
          type: string
        location:
          type: string
          description: Its path, under `/jobs` or `/checks`.
        run_at:
          type: string
          format: date-time
          description: When it was due.
        state:
          $ref: '#/components/schemas/State'
    Schedule:
      allOf:
      - type: object
      - type: object
        required:
        - id
        - next_runs
        - skipped
        - created_at
        properties:
          created_at:
            type: string
            format: date-time
          id:
            type: string
          last_run:
            oneOf:
            - $ref: '#/components/schemas/Run'
            - type: 'null'
          last_skipped_at:
            type:
            - string
            - 'null'
            format: date-time
          next_run:
            type:
            - string
            - 'null'
            format: date-time
            description: Null while it is paused, and after its last firing.
          next_runs:
            type: array
            items:
              type: string
            description: That firing and the four after it.
          skipped:
            type: integer
            format: int64
            description: Firings that made no run, by the `overlap` rule.
      description: It also has every field of `Definition`, with secrets shown as `***`.
    SchedulePage:
      type: object
      required:
      - schedules
      properties:
        next:
          type:
          - integer
          - 'null'
          format: int64
          description: The `cursor` of the next page; null on the last.
        schedules:
          type: array
          items:
            $ref: '#/components/schemas/Schedule'
          description: Newest first.
    ScheduledCheck:
      type: object
      description: As for `POST /check`.
      properties:
        project:
          type:
          - string
          - 'null'
        spider:
          type:
          - string
          - 'null'
        timeout:
          type:
          - number
          - 'null'
          format: double
      additionalProperties: false
    ScheduledCrawl:
      type: object
      description: As for `POST /crawl`.
      required:
      - spider
      properties:
        args:
          type:
          - object
          - 'null'
        priority:
          type:
          - integer
          - 'null'
          format: int32
        project:
          type:
          - string
          - 'null'
        settings:
          type:
          - object
          - 'null'
        spider:
          type: string
        start_urls:
          type:
          - array
          - 'null'
          items:
            type: string
          minItems: 1
      additionalProperties: false
    ScrapyrtError:
      type: object
      description: ScrapyRT's error.
      required:
      - status
      - message
      - code
      properties:
        code:
          type: integer
          format: int32
          description: The HTTP status.
          minimum: 0
        message:
          type: string
        status:
          type: string
          description: Always `error`.
    Spider:
      type: object
      required:
      - project
      - name
      - kind
      - file
      - allowed_domains
      - callbacks
      properties:
        allowed_domains:
          type: array
          items:
            type: string
        callbacks:
          type: array
          items:
            type: string
          description: What `/parse` takes as `callback`.
        description:
          type:
          - string
          - 'null'
          description: The first line of its docstring.
        file:
          type: string
          description: From the project's root.
        kind:
          $ref: '#/components/schemas/SpiderKind'
        name:
          type: string
        project:
          type: string
    SpiderKind:
      type: string
      description: Whose engine runs a spider.
      enum:
      - netweir
      - scrapy
    Spiders:
      type: object
      required:
      - spiders
      - routes
      - errors
      properties:
        errors:
          type: array
          items:
            $ref: '#/components/schemas/LoadError'
        routes:
          type: array
          items:
            $ref: '#/components/schemas/Route'
        spiders:
          type: array
          items:
            $ref: '#/components/schemas/Spider'
    State:
      type: string
      enum:
      - pending
      - running
      - paused
      - finished
      - failed
      - cancelled
    Stats:
      type: object
      properties:
        bytes:
          type: integer
          format: int64
          description: Size of the bodies received, after decompression.
          default: 0
          minimum: 0
        cached:
          type: integer
          format: int64
          description: Pages and redirects that came from the cache.
          default: 0
          minimum: 0
        custom:
          type: object
          description: What the spider set through `self.stats`.
        dropped:
          type: integer
          format: int64
          description: 'Items left out on purpose: by a pipeline, or for lack of a required field.'
          default: 0
          minimum: 0
        duplicates:
          type: integer
          format: int64
          description: Requests skipped as already seen.
          default: 0
          minimum: 0
        elapsed:
          type: number
          format: double
          description: Seconds spent running.
          default: 0.0
        error_kinds:
          type: object
          description: Errors by kind, each with its first example.
          default: {}
          additionalProperties:
            $ref: '#/components/schemas/ErrorTally'
          propertyNames:
            type: string
        errors:
          type: integer
          format: int64
          description: Failed downloads, blocks, raising callbacks and items that could not be stored.
          default: 0
          minimum: 0
        failed_requests:
          type: integer
          format: int64
          description: Those of `requests` that ended in an error.
          default: 0
          minimum: 0
        filled:
          type: object
          description: For each field in the spider's `expect`, the items that fill it.
          default: {}
          additionalProperties:
            type: integer
            format: int64
            minimum: 0
          propertyNames:
            type: string
        ignored:
          type: integer
          format: int64
          description: Requests skipped because a middleware raised `IgnoreRequest`.
          default: 0
          minimum: 0
        invalid_links:
          type: integer
          format: int64
          description: Links skipped because they are not valid http or https URLs.
          default: 0
          minimum: 0
        items:
          type: integer
          format: int64
          default: 0
          minimum: 0
        offsite:
          type: integer
          format: int64
          description: Requests skipped as outside `allowed_domains`.
          default: 0
          minimum: 0
        pages:
          type: integer
          format: int64
          description: Pages that reached a callback or the rules.
          default: 0
          minimum: 0
        queued:
          type: integer
          format: int64
          description: Requests that are waiting or under way.
          default: 0
          minimum: 0
        redirects:
          type: integer
          format: int64
          default: 0
          minimum: 0
        requests:
          type: integer
          format: int64
          description: Requests that ended in a page or an error.
          default: 0
          minimum: 0
        retries:
          type: integer
          format: int64
          default: 0
          minimum: 0
        robots_denied:
          type: integer
          format: int64
          description: Requests skipped because robots.txt forbids them.
          default: 0
          minimum: 0
        statuses:
          type: object
          description: Pages by HTTP status.
          default: {}
          additionalProperties:
            type: integer
            format: int64
            minimum: 0
          propertyNames:
            type: string
        too_deep:
          type: integer
          format: int64
          description: Requests skipped as deeper than `max_depth`.
          default: 0
          minimum: 0
    Time:
      oneOf:
      - type: string
      - type: number
        format: double
    Unfollowed:
      type: object
      description: A request that came out of a page and was not fetched.
      required:
      - url
      - method
      - priority
      - depth
      - meta
      - cb_kwargs
      properties:
        callback:
          type:
          - string
          - 'null'
        cb_kwargs:
          type: object
        depth:
          type: integer
          format: int32
          minimum: 0
        meta:
          type: object
        method:
          type: string
        priority:
          type: integer
          format: int32
        url:
          type: string
    Verdict:
      type: string
      enum:
      - passed
      - failed
      - error
  securitySchemes:
    basic:
      type: http
      scheme: basic
    bearer:
      type: http
      scheme: bearer
security:
- {}
- bearer: []
- basic: []
