-- A sync wave ends when its objects are Healthy. This check calls a child Application Progressing
-- until it has synced and is healthy, or until its time is up. It never says Degraded: that would
-- fail the parent's sync, and a later wave may hold the very thing that this child lacks.
local os = require("os")
local meta = obj.metadata
local status = obj.status or {}
local health = status.health or {}
local sync = (status.sync or {}).status
local operation = status.operationState or {}
local automated = (obj.spec.syncPolicy or {}).automated
local running = obj.operation ~= nil or operation.phase == "Running"

-- Returns what the wave would wait for, or nil.
local function awaited()
  for _, condition in ipairs(status.conditions or {}) do
    if condition.type == "ComparisonError" or condition.type == "InvalidSpecError" then
      return condition.message or condition.type
    end
  end
  -- Argo CD calls an Application healthy before it has any resources.
  if sync == nil or health.status == nil then
    return "not compared with its source yet"
  end
  if running then
    return operation.message or "syncing"
  end
  if sync ~= "Synced" and (automated == nil or automated.enabled == false) then
    return nil -- only a person can sync it
  end
  if sync ~= "Synced" and operation.phase ~= "Succeeded" then
    return operation.message or "not synced yet"
  end
  if health.status ~= "Healthy" then
    return health.message or health.status
  end
  return nil
end

-- A child's time runs from its creation. Once it has been deployed, the time runs again from the
-- start of each later sync, unless that sync is self-healing, which may repeat for ever.
local function timeIsUp()
  local since = meta.creationTimestamp
  local first = (status.history or {})[1]
  local selfHealing = ((operation.operation or {}).sync or {}).autoHealAttemptsCount ~= nil
  if first ~= nil and operation.startedAt ~= nil and first.deployedAt < operation.startedAt and not selfHealing then
    since = operation.startedAt
  end
  -- Argo CD offers no string library to parse a time with, but these times sort as text.
  -- Given a time, os.date writes it in the local zone, so it is given UTC's clock as a local time.
  return since <= os.date("%Y-%m-%dT%H:%M:%SZ", os.time(os.date("!*t")) - timeoutSeconds)
end

-- An Application that manages itself would wait for its own sync to end.
local itself = meta.name .. ":argoproj.io/Application:" .. meta.namespace .. "/" .. meta.name
local reason = awaited()
if reason == nil or (meta.annotations or {})["argocd.argoproj.io/tracking-id"] == itself then
  return {status = "Healthy"}
end
local gaveUp = not running and (operation.phase == "Failed" or operation.phase == "Error")
if gaveUp or timeIsUp() then
  return {status = "Healthy", message = "later waves no longer wait for it: " .. reason}
end
return {status = "Progressing", message = reason}
