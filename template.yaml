AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Watchbill - roles, leases and presence for teams of agents, and alerts when a role is unattended

Parameters:
  AlertEmail:
    Type: String
    Default: ""
    AllowedPattern: ^$|^[^@\s,;]+@[^@\s,;]+\.[^@\s,;]+$
    ConstraintDescription: must be one email address, or empty
    Description: Gets role alerts and the stack's alarms, once it has confirmed the subscription.
  FallbackMaintainer:
    Type: String
    Default: human
    MinLength: 1
    MaxLength: 200
    Description: The inbox that also hears of a role which has nobody else to tell.
  SinkTopicPrefix:
    Type: String
    Default: watchbill-
    AllowedPattern: ^[A-Za-z0-9_-]+$
    ConstraintDescription: must be the start of an SNS topic name
    Description: Sweepers may publish to this account's SNS topics whose names start with this.
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
  ReservedConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Each function is sure of this many calls at once, and gets no more. 0 is off, since new accounts cannot reserve any.
  TrafficAlarm:
    Type: Number
    Default: 10000
    MinValue: 10
    Description: An alarm fires past this many refused or keyless requests in five minutes.

Conditions:
  HasAlertEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  Reserves: !Not [!Equals [!Ref ReservedConcurrency, "0"]]

Globals:
  Function:
    CodeUri: functions/
    Layers: [!Ref Shared]
    Runtime: python3.13
    Architectures: [!Ref Architecture]
    MemorySize: 512
    Timeout: 30  # an operation gives up its retries after about 20 s
    ReservedConcurrentExecutions: !If [Reserves, !Ref ReservedConcurrency, !Ref AWS::NoValue]
    LoggingConfig:
      LogGroup: !Ref Logs
      LogFormat: JSON
      SystemLogLevel: WARN  # Lambda's own three lines a call would be a tenth of the bill
    Environment:
      Variables:
        WATCHBILL_TABLE: !Ref Table
        POWERTOOLS_SERVICE_NAME: !Ref AWS::StackName

# Function URLs take `AuthType: NONE` because callers bring a Watchbill key, not AWS credentials.
# It must stay a literal: for a !Ref, SAM makes no invoke permissions.
#
# `make format` writes the statements between BEGIN and END, from the calls that each function makes
# in tests/stack/tour.py. IAM may judge a transaction's items one by one or together. So a write may
# name any partition that its function writes, but an update or delete must name one of its own.
Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: queue, AttributeType: S}
        - {AttributeName: due, AttributeType: "N"}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - {AttributeName: queue, KeyType: HASH}
            - {AttributeName: due, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  AlertTopic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: Watchbill

  # This replaces SNS's default policy, which allows more. Sweepers publish under SweeperPolicy.
  AlertTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref AlertTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref AlertTopic
            Condition:
              StringEquals:
                aws:SourceAccount: !Ref AWS::AccountId

  AlertSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlertEmail
    Properties:
      TopicArn: !Ref AlertTopic
      Protocol: email
      Endpoint: !Ref AlertEmail

  # The package and its dependencies, built once for all functions by `make build-Shared`.
  Shared:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      LayerName: !Sub ${AWS::StackName}-shared
      ContentUri: shared/
      CompatibleRuntimes: [python3.13]
      RetentionPolicy: Delete

  # The MCP SDK is slow to load and large, so only the function that needs it has it.
  McpSdk:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      LayerName: !Sub ${AWS::StackName}-mcp-sdk
      ContentUri: shared/
      CompatibleRuntimes: [python3.13]
      RetentionPolicy: Delete

  Claim:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Handler: functions.claim.app.handler
      FunctionUrlConfig: {AuthType: NONE}
      Policies:
        - Statement:
            # BEGIN claim
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, doc#*, checkpoint#*, presence#*, inbox#*, body#*, receipt#*, key,
                     sweep]
            - Effect: Allow
              Action: [dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, inbox#*, receipt#*]
                ForAnyValue:StringLikeIfExists:
                  dynamodb:LeadingKeys:
                    [holding#*]
            - Effect: Allow
              Action: [dynamodb:PutItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, inbox#*, receipt#*]
            # END

  Release:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Handler: functions.release.app.handler
      FunctionUrlConfig: {AuthType: NONE}
      Policies:
        - Statement:
            # BEGIN release
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, receipt#*, key, sweep]
            - Effect: Allow
              Action: [dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, inbox#*, receipt#*]
                ForAnyValue:StringLikeIfExists:
                  dynamodb:LeadingKeys:
                    [holding#*]
            - Effect: Allow
              Action: [dynamodb:PutItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, inbox#*, receipt#*]
            # END

  Beat:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Handler: functions.beat.app.handler
      FunctionUrlConfig: {AuthType: NONE}
      Policies:
        - Statement:
            # BEGIN beat
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, checkpoint#*, presence#*, inbox#*, aside#*, archive#*,
                     body#*, task#*, receipt#*, key, sweep]
            - Effect: Allow
              Action: [dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, checkpoint#*, presence#*, inbox#*, aside#*,
                     archive#*, body#*, task#*, receipt#*]
                ForAnyValue:StringLikeIfExists:
                  dynamodb:LeadingKeys:
                    [holding#*, checkpoint#*, inbox#*, aside#*, task#*]
            - Effect: Allow
              Action: [dynamodb:PutItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, checkpoint#*, presence#*, inbox#*, aside#*,
                     archive#*, body#*, task#*, receipt#*]
            - Effect: Allow
              Action: [dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, checkpoint#*, presence#*, inbox#*, aside#*,
                     archive#*, body#*, task#*, receipt#*]
                ForAnyValue:StringLikeIfExists:
                  dynamodb:LeadingKeys:
                    [presence#*]
            # END

  Status:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Handler: functions.status.app.handler
      FunctionUrlConfig: {AuthType: NONE}
      Environment:
        # The function reads its own URL from each request: here it would be a circular reference.
        Variables:
          WATCHBILL_CLAIM_URL: !GetAtt ClaimUrl.FunctionUrl
          WATCHBILL_RELEASE_URL: !GetAtt ReleaseUrl.FunctionUrl
          WATCHBILL_BEAT_URL: !GetAtt BeatUrl.FunctionUrl
          WATCHBILL_ADMIN_URL: !GetAtt AdminUrl.FunctionUrl
          WATCHBILL_SWEEP_URL: !GetAtt SweepUrl.FunctionUrl
          WATCHBILL_MCP_URL: !GetAtt McpUrl.FunctionUrl
      Policies:
        - Statement:
            # BEGIN status
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, doc#*, history#*, checkpoint#*, marker#*, past#*, ended#*,
                     presence#*, inbox#*, aside#*, archive#*, body#*, task#*, team#*, outbox#*,
                     incident#*, audit#*, key, sink, sweep]
            # END

  Admin:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Handler: functions.admin.app.handler
      FunctionUrlConfig: {AuthType: NONE}
      Policies:
        - Statement:
            # BEGIN admin
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, doc#*, history#*, checkpoint#*, marker#*, past#*, ended#*,
                     presence#*, inbox#*, aside#*, archive#*, body#*, task#*, team#*, imported#*,
                     outbox#*, incident#*, receipt#*, key, sink, sweep]
            - Effect: Allow
              Action: [dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, doc#*, history#*, checkpoint#*, marker#*, past#*, ended#*,
                     presence#*, inbox#*, aside#*, archive#*, body#*, task#*, team#*, imported#*,
                     outbox#*, incident#*, receipt#*, audit#*]
                ForAnyValue:StringLikeIfExists:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, doc#*, history#*, checkpoint#*, marker#*, past#*, ended#*,
                     presence#*, inbox#*, aside#*, archive#*, body#*, task#*, team#*, imported#*,
                     incident#*]
            - Effect: Allow
              Action: [dynamodb:PutItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, doc#*, history#*, checkpoint#*, marker#*, past#*, ended#*,
                     presence#*, inbox#*, aside#*, archive#*, body#*, task#*, team#*, imported#*,
                     outbox#*, incident#*, receipt#*, audit#*]
            - Effect: Allow
              Action: [dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, doc#*, history#*, checkpoint#*, marker#*, past#*, ended#*,
                     presence#*, inbox#*, aside#*, archive#*, body#*, task#*, team#*, imported#*,
                     outbox#*, incident#*, receipt#*, audit#*]
                ForAnyValue:StringLikeIfExists:
                  dynamodb:LeadingKeys:
                    [role#*]
            # END

  Mcp:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Handler: functions.mcp.app.handler
      Layers: [!Ref McpSdk]  # SAM adds it to Shared
      FunctionUrlConfig: {AuthType: NONE}
      Timeout: 50  # A tool may wait for 20 s before its last operation begins.
      Environment:
        Variables:
          WATCHBILL_SWEEP_FUNCTION: !Ref Sweep
      Policies:
        - Statement:
            # A question pages at once, and only the sweep function can page.
            - Effect: Allow
              Action: [lambda:InvokeFunction]
              Resource: !GetAtt Sweep.Arn
            # BEGIN mcp
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, doc#*, checkpoint#*, ended#*, presence#*, inbox#*, aside#*,
                     archive#*, body#*, outbox#*, incident#*, receipt#*, key, sweep]
            - Effect: Allow
              Action: [dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, checkpoint#*, presence#*, inbox#*, aside#*,
                     archive#*, body#*, incident#*, receipt#*, audit#*]
                ForAnyValue:StringLikeIfExists:
                  dynamodb:LeadingKeys:
                    [holding#*, checkpoint#*, inbox#*, aside#*]
            - Effect: Allow
              Action: [dynamodb:PutItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, checkpoint#*, presence#*, inbox#*, aside#*,
                     archive#*, body#*, incident#*, receipt#*, audit#*]
            - Effect: Allow
              Action: [dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [role#*, holding#*, history#*, checkpoint#*, presence#*, inbox#*, aside#*,
                     archive#*, body#*, incident#*, receipt#*, audit#*]
                ForAnyValue:StringLikeIfExists:
                  dynamodb:LeadingKeys:
                    [role#*, presence#*]
            # END

  Sweep:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Handler: functions.sweep.app.handler
      FunctionUrlConfig: {AuthType: NONE}
      Timeout: 60  # A sweep ends before the next one starts.
      Environment:
        Variables:
          # This is empty without a subscriber, or alerts that nobody gets would count as delivered.
          WATCHBILL_ALERT_TOPIC: !If [HasAlertEmail, !Ref AlertTopic, ""]
          WATCHBILL_FALLBACK: !Ref FallbackMaintainer
          # Otherwise glibc gives threads heaps of their own, and each keeps what it has freed.
          MALLOC_ARENA_MAX: "1"
      Events:
        EveryMinute:
          Type: ScheduleV2
          Properties:
            ScheduleExpression: rate(1 minute)
            # Alerts' links need the URL, which in Sweep's environment would be a circular reference.
            Input: !Sub '{"every_seconds": 60, "public_url": "${StatusUrl.FunctionUrl}"}'
            OmitName: true  # SAM's own name would be the same in every stack
            RetryPolicy: {MaximumEventAgeInSeconds: 60, MaximumRetryAttempts: 2}
      Policies:
        - !Ref SweeperPolicy
        - Statement:
            # BEGIN sweep
            - Effect: Allow
              Action: [dynamodb:GetItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [key]
            # END
            - Effect: Allow
              Action: [sns:ListSubscriptionsByTopic]
              Resource: !Ref AlertTopic

  # What a sweep needs, wherever it runs: infra/github-oidc.yaml gives its role this policy too.
  SweeperPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN sweeper
          - Effect: Allow
            Action: [dynamodb:Query]
            Resource: !Sub ${Table.Arn}/index/due
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys:
                  [role#*, holding#*, doc#*, outbox#*, incident#*, receipt#*, sink, sweep]
          - Effect: Allow
            Action: [dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys:
                  [role#*, holding#*, history#*, marker#*, past#*, ended#*, inbox#*, outbox#*,
                   incident#*, receipt#*, sweep]
              ForAnyValue:StringLikeIfExists:
                dynamodb:LeadingKeys:
                  [holding#*, outbox#*, incident#*]
          - Effect: Allow
            Action: [dynamodb:PutItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys:
                  [role#*, holding#*, history#*, marker#*, past#*, ended#*, inbox#*, outbox#*,
                   incident#*, receipt#*, sweep]
          - Effect: Allow
            Action: [dynamodb:UpdateItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys:
                  [role#*, holding#*, history#*, marker#*, past#*, ended#*, inbox#*, outbox#*,
                   incident#*, receipt#*, sweep]
              ForAnyValue:StringLikeIfExists:
                dynamodb:LeadingKeys:
                  [role#*, sweep]
          # END
          - Effect: Allow
            Action: [ssm:GetParameter]
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/watchbill/${Table}/sinks/*
          - Effect: Allow
            Action: [sns:Publish]
            Resource:
              - !Ref AlertTopic
              - !Sub arn:${AWS::Partition}:sns:*:${AWS::AccountId}:${SinkTopicPrefix}*

  Monitoring:
    Type: AWS::Serverless::Application
    Properties:
      Location: infra/monitoring.yaml
      Parameters:
        Service: !Ref AWS::StackName
        AlertTopic: !Ref AlertTopic
        LogGroup: !Ref Logs
        SweepRole: !Ref SweepRole
        Claim: !Ref Claim
        Release: !Ref Release
        Beat: !Ref Beat
        Status: !Ref Status
        Admin: !Ref Admin
        Sweep: !Ref Sweep
        Mcp: !Ref Mcp
        TrafficAlarm: !Ref TrafficAlarm

Outputs:
  Url:
    Description: WATCHBILL_URL, the one address that callers need
    Value: !GetAtt StatusUrl.FunctionUrl
  McpEndpoint:
    Description: The address for an MCP client
    Value: !Sub ${McpUrl.FunctionUrl}mcp
  Table:
    Description: WATCHBILL_TABLE, for managing keys and sinks
    Value: !Ref Table
  AlertTopic:
    Description: Where the alarms go, and role alerts when AlertEmail is set
    Value: !Ref AlertTopic
  LogGroup:
    Description: The logs of all the functions
    Value: !Ref Logs
  FailedSweeps:
    Description: The queue that keeps each failed scheduled sweep, with its error
    Value: !GetAtt Monitoring.Outputs.FailedSweeps
  SweeperPolicy:
    Description: For the role of a sweeper that runs elsewhere
    Value: !Ref SweeperPolicy
    Export:
      Name: !Sub ${AWS::StackName}-SweeperPolicy
