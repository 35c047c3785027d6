-- A sync wave waits until its Applications are Healthy. Argo CD calls an Application healthy
-- before it has any resources, so its own word counts only once it has synced.
local status = obj.status or {}
local health = status.health or {}
local sync = (status.sync or {}).status
local operation = status.operationState or {}
local automated = (obj.spec.syncPolicy or {}).automated

-- An Application that manages itself would wait for its own sync to end.
local meta = obj.metadata
local itself = meta.name .. ":argoproj.io/Application:" .. meta.namespace .. "/" .. meta.name
if (meta.annotations or {})["argocd.argoproj.io/tracking-id"] == itself then
  return {status = "Healthy"}
end
-- Degraded fails the parent's sync, whose retry can then pick up the commit that mends the child.
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "ComparisonError" or condition.type == "InvalidSpecError" then
    return {status = "Degraded", message = condition.message}
  end
end
if sync == nil or health.status == nil then
  return {status = "Progressing", message = "not compared with its source yet"}
end
if obj.operation ~= nil or operation.phase == "Running" then
  return {status = "Progressing", message = operation.message or "syncing"}
end
-- One that a person syncs, or that differs from Git after a good sync, would hold its wave for ever.
if sync ~= "Synced" and automated ~= nil and automated.enabled ~= false and operation.phase ~= "Succeeded" then
  if operation.phase == nil then
    return {status = "Progressing", message = "not synced yet"}
  end
  return {status = "Degraded", message = operation.message}
end
return {status = health.status, message = health.message}
