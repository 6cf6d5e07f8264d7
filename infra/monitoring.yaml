AWSTemplateFormatVersion: "2010-09-09"
Description: Watchbill - alarms on the service itself. Nested in template.yaml.

Parameters:
  Service: {Type: String, Description: The parent stack's name and the metrics' one dimension}
  AlertTopic: {Type: String}
  LogGroup: {Type: String}
  SweepRole: {Type: String}
  Claim: {Type: String}
  Release: {Type: String}
  Beat: {Type: String}
  Status: {Type: String}
  Admin: {Type: String}
  Sweep: {Type: String}
  Mcp: {Type: String}
  TrafficAlarm: {Type: Number}

# CloudWatch publishes these to SNS itself, so they arrive when Lambda or the table is down.
#
# An alarm is billed for each metric that it reads, and Lambda's metrics are by function. So what
# concerns all the functions is counted in the log group that they share. A throttle leaves no line,
# so each function has an alarm for those. The account's total would also count other functions'
# throttles, and a Metrics Insights query cannot list several functions.
Resources:
  NoSweep:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        No scheduled sweep of ${Service} has completed for over five minutes, so vacant roles go
        unreported. Look in the log group ${LogGroup} and the queue ${FailedSweeps.QueueName}.
      Namespace: AWS/SQS
      MetricName: NumberOfMessagesSent
      Dimensions: [{Name: QueueName, Value: !GetAtt CompletedSweeps.QueueName}]
      Statistic: Sum
      # CloudWatch looks a few periods further back before it counts a gap as missing data. So the
      # periods are short, and cover only half of the ten minutes by which this should have fired.
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching  # a sweep that does not run reports nothing
      # A new queue's metrics can lag by 15 minutes. The wait ends sooner if they arrive.
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 20}
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  # A sweep publishes this metric and the next only in trouble and for a while after it.
  UndeliveredAlerts:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Alerts of ${Service} have not reached a sink for 15 minutes. `watchbill sinks list` says
        which sink, and why.
      Namespace: Watchbill
      MetricName: UndeliveredAlerts
      Dimensions: [{Name: service, Value: !Ref Service}]
      Statistic: Minimum  # a failure that a retry mends wakes nobody
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore  # silence is NoSweep's to report, and is no recovery
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  UnknownRoles:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        For 15 minutes every sweep of ${Service} has failed on some role, whose vacancy would go
        unreported. The log group ${LogGroup} says which role, and why.
      Namespace: Watchbill
      MetricName: UnknownRoles
      Dimensions: [{Name: service, Value: !Ref Service}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  # It matches a 5xx that a function returned, an error that it raised, and Lambda's own report of
  # a timeout or a crash. It has no default value, so its metric is billed only in hours of failure.
  FailureCount:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref LogGroup
      FilterPattern: >-
        { $.status >= 500 || $.errorType = "*" || $.record.status = "timeout" ||
        $.record.status = "error" || $.record.status = "failure" }
      MetricTransformations:
        - {MetricNamespace: !Sub "Watchbill/${Service}", MetricName: Failures, MetricValue: "1"}

  Failures:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A function of ${Service} answered 5xx, raised an error or timed out. Look in the log group
        ${LogGroup}.
      Namespace: !Sub Watchbill/${Service}
      MetricName: Failures
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  # Leases end without claims, so this one does not rely on the function having logged anything.
  ClaimErrors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub The URL of ${Claim} answered 5xx. Look in the log group ${LogGroup}.
      Namespace: AWS/Lambda
      MetricName: Url5xxCount
      Dimensions: [{Name: FunctionName, Value: !Ref Claim}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  ClaimThrottles:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Lambda turned away calls to ${Claim}. Raise the stack's ReservedConcurrency, or if that
        is 0 the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Claim}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  ReleaseThrottles:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Lambda turned away calls to ${Release}. Raise the stack's ReservedConcurrency, or if that
        is 0 the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Release}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  BeatThrottles:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Lambda turned away calls to ${Beat}. Raise the stack's ReservedConcurrency, or if that
        is 0 the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Beat}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  StatusThrottles:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Lambda turned away calls to ${Status}. Raise the stack's ReservedConcurrency, or if that
        is 0 the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Status}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  AdminThrottles:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Lambda turned away calls to ${Admin}. Raise the stack's ReservedConcurrency, or if that
        is 0 the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Admin}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  SweepThrottles:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Lambda turned away calls to ${Sweep}. Raise the stack's ReservedConcurrency, or if that
        is 0 the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Sweep}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  McpThrottles:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Lambda turned away calls to ${Mcp}. Raise the stack's ReservedConcurrency, or if that
        is 0 the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Mcp}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  # Each request that needs no key, or is refused and not told to wait, leaves one line in the log.
  Traffic:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        ${Service} had over ${TrafficAlarm} refused or keyless requests in five minutes, and each
        is billed. The log group ${LogGroup} shows them, and ReservedConcurrency caps them.
      Namespace: AWS/Logs
      MetricName: IncomingLogEvents
      Dimensions: [{Name: LogGroupName, Value: !Ref LogGroup}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref TrafficAlarm
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  # A queue, not the topic: a broken sweep would send an email a minute.
  FailedSweeps:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600  # 14 days, the longest there is
      SqsManagedSseEnabled: true

  # Nothing reads this. It counts sweeps for NoSweep, since a queue's metrics are free.
  CompletedSweeps:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 60  # the shortest there is
      SqsManagedSseEnabled: true

  RecordSweeps:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: RecordSweeps
      Roles: [!Ref SweepRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:SendMessage]
            Resource: [!GetAtt CompletedSweeps.Arn, !GetAtt FailedSweeps.Arn]

  ScheduledInvocation:
    Type: AWS::Lambda::EventInvokeConfig
    DependsOn: RecordSweeps  # Lambda checks the permission when the destination is set
    Properties:
      FunctionName: !Ref Sweep
      Qualifier: $LATEST
      # The next tick is the retry; after an outage, hours of queued ticks would all run at once.
      MaximumRetryAttempts: 0
      MaximumEventAgeInSeconds: 60
      # These apply to the schedule's calls, which are asynchronous, and never to the URL's.
      DestinationConfig:
        OnSuccess: {Destination: !GetAtt CompletedSweeps.Arn}
        OnFailure: {Destination: !GetAtt FailedSweeps.Arn}

Outputs:
  FailedSweeps:
    Value: !Ref FailedSweeps
