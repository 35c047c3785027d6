package revision

// gateChanges is what one minor version did to feature gates. Each field is names with spaces between them.
// A program exits if it is given a gate that is removed, or the other value of one that is locked.
type gateChanges struct{ removed, lockedOn, lockedOff string }

// kubernetesGates follows test/compatibility_lifecycle/reference/versioned_feature_list.yaml in the source
// of each minor version. The entry for 1.31 has all that were locked by then.
var kubernetesGates = map[int]gateChanges{
	31: {
		lockedOn: `APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields CPUManager
			CloudDualStackNodeIPs DevicePluginCDIDevices DisableCloudProviders DisableKubeletCloudCredentialProviders
			EfficientWatchResumption ElasticIndexedJob HPAContainerMetrics JobPodFailurePolicy KMSv2 KMSv2KDF
			KubeProxyDrainingTerminatingNodes LegacyServiceAccountTokenCleanUp LogarithmicScaleDown MinDomainsInPodTopologySpread
			NewVolumeManagerReconstruction NodeOutOfServiceVolumeDetach PDBUnhealthyPodEvictionPolicy
			PersistentVolumeLastPhaseTransitionTime PodDisruptionConditions PodHostIPs PodSchedulingReadiness RemainingItemCount
			ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet StatefulSetStartOrdinal ValidatingAdmissionPolicy
			WatchBookmark ZeroLimitedNominalConcurrencyShares`,
	},
	32: {
		removed: `CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF LegacyServiceAccountTokenCleanUp
			MinDomainsInPodTopologySpread NewVolumeManagerReconstruction NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply
			ServerSideFieldValidation StableLoadBalancerNodeSet ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares`,
		lockedOn: `ComponentSLIs CronJobsScheduledAnnotation CustomResourceFieldSelectors LoadBalancerIPMode MemoryManager PodIndexLabel
			RetryGenerateName ServiceAccountTokenJTI ServiceAccountTokenNodeBindingValidation ServiceAccountTokenPodNodeInfo
			SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP StrictCostEnforcementForWebhooks
			StructuredAuthorizationConfiguration`,
		lockedOff: `AllowServiceLBStatusOnNonLB`,
	},
	33: {
		removed: `APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields CPUManager
			DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption JobPodFailurePolicy
			KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime RemainingItemCount
			VolumeCapacityPriority WatchBookmark`,
		lockedOn: `AnyVolumeDataSource BtreeWatchCache CPUManagerPolicyOptions CRDValidationRatcheting CSIMigrationPortworx HonorPVReclaimPolicy
			JobBackoffLimitPerIndex JobSuccessPolicy MatchLabelKeysInPodAffinity NFTablesProxyMode NodeInclusionPolicyInPodTopologySpread
			RecursiveReadOnlyMounts ServiceAccountTokenNodeBinding ServiceTrafficDistribution SidecarContainers TopologyAwareHints`,
		lockedOff: `WatchFromStorageWithoutResourceVersion`,
	},
	34: {
		removed: `DevicePluginCDIDevices ElasticIndexedJob LegacySidecarContainers PodDisruptionConditions StatefulSetStartOrdinal`,
		lockedOn: `APIServerTracing AnonymousAuthConfigurableEndpoints AuthorizeNodeWithSelectors AuthorizeWithSelectors ConsistentListFromCache
			JobPodReplacementPolicy KubeletCgroupDriverFromCRI KubeletTracing MultiCIDRServiceAllocator NodeSwap OrderedNamespaceDeletion
			PodLifecycleSleepAction PodLifecycleSleepActionAllowZero ProbeHostPodSecurityStandards RecoverVolumeExpansionFailure
			RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation ResilientWatchCacheInitialization SchedulerQueueingHints
			SeparateTaintEvictionController StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf
			StructuredAuthenticationConfiguration WinDSR WinOverlay`,
	},
	35: {
		removed: `AllowServiceLBStatusOnNonLB ComponentSLIs CronJobsScheduledAnnotation LoadBalancerIPMode PodIndexLabel
			ProbeHostPodSecurityStandards SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
			StrictCostEnforcementForWebhooks UserNamespacesPodSecurityStandards`,
		lockedOn: `AggregatedDiscoveryRemoveBetaType DisableAllocatorDualWrite DynamicResourceAllocation ExecProbeTimeout ImageMaximumGCAge
			InPlacePodVerticalScaling JobManagedBy PodObservedGenerationTracking PreferSameTrafficDistribution SupplementalGroupsPolicy
			SystemdWatchdog`,
		lockedOff: `AllowOverwriteTerminationGracePeriodSeconds`,
	},
	36: {
		removed: `CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus InTreePluginPortworxUnregister
			MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration TopologyAwareHints
			WatchFromStorageWithoutResourceVersion`,
		lockedOn: `CSIServiceAccountTokenSecrets DRAAdminAccess DeclarativeValidation DisableNodeKubeProxyVersion
			ExternalServiceAccountTokenSigner ImageVolume KubeletFineGrainedAuthz KubeletPSI KubeletPodResourcesDynamicResources
			KubeletPodResourcesGet MutableCSINodeAllocatableCount NodeLogQuery ProcMountType SELinuxChangePolicy
			SELinuxMountReadWriteOncePod TopologyManagerPolicyOptions UserNamespacesSupport VolumeAttributesClass`,
		lockedOff: `GitRepoVolumeDriver SeparateCacheWatchRPC`,
	},
	37: {
		removed: `APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors AuthorizeWithSelectors
			BtreeWatchCache ConsistentListFromCache GangScheduling JobBackoffLimitPerIndex JobPodReplacementPolicy JobSuccessPolicy
			LogarithmicScaleDown OrderedNamespaceDeletion PodLifecycleSleepAction PodLifecycleSleepActionAllowZero
			PreventStaticPodAPIReferences RelaxedDNSSearchValidation ResilientWatchCacheInitialization RetryGenerateName
			SchedulerQueueingHints SidecarContainers StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf
			StructuredAuthenticationConfiguration WorkloadAwarePreemption`,
		lockedOn: `DRAExtendedResource DRAPrioritizedList DRAResourceClaimDeviceStatus DisableCPUQuotaWithExclusiveCPUs HPAConfigurableTolerance
			HostnameOverride InPlacePodVerticalScalingInitContainers NodeDeclaredFeatures PLEGOnDemandRelist
			PodReadyToStartContainersCondition RelaxedServiceNameValidation WatchCacheInitializationPostStartHook`,
		lockedOff: `DeclarativeValidationTakeover`,
	},
}

// kubeadmGates follows cmd/kubeadm/app/features/features.go. kubeadm takes either value of a locked gate.
var kubeadmGates = map[int]gateChanges{
	33: {removed: "EtcdLearnerMode"},
	35: {removed: "WaitForAllControlPlaneComponents"},
	36: {removed: "ControlPlaneKubeletLocalMode"},
	37: {removed: "NodeLocalCRISocket PublicKeysECDSA"},
}
