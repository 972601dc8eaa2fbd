# Teaches Argo CD the health of Sluice's resources:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd-health.yaml
data:
  resource.customizations.health.sluice.dev_RpcCluster: &check |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the operator" }
    end
    local health = { Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded" }
    for _, condition in ipairs(status.conditions or {}) do
      if condition.status == "True" and health[condition.type] then
        local isSuspended = condition.reason == "Paused" or condition.reason == "Hibernated"
        return { status = isSuspended and "Suspended" or health[condition.type], message = condition.message }
      end
    end
    return { status = "Progressing", message = "Waiting for the operator" }
  resource.customizations.health.sluice.dev_BrokerCluster: *check
  resource.customizations.health.sluice.dev_Topic: *check
  resource.customizations.health.sluice.dev_ConsumerGroup: *check
  resource.customizations.health.sluice.dev_BrokerUser: *check
