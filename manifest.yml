# The Slack app. `codabot setup` gives a link that creates it from this, under a name of your choice.
display_information:
  name: codabot
  description: Hand coding work to Claude Code and Codex, and walk away.
  background_color: "#1f2937"
features:
  bot_user:
    display_name: codabot
    always_online: false
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /coda
      description: Plan and follow coding work
      usage_hint: plan add retries to the uploader | status | help
      should_escape: false
  shortcuts:
    - name: Plan this
      type: message
      callback_id: plan_this
      description: Make a plan from this message and its thread
oauth_config:
  scopes:
    bot:
      - app_mentions:read # hear mentions
      - channels:history # read a thread it is asked about, and find its own posts after a lost reply
      - channels:read # the names of channels in a request
      - chat:write
      - commands
      - dnd:read # respect Do Not Disturb
      - files:read # logs and screenshots in a request
      - files:write # before and after images in a task's thread
      - groups:history
      - groups:read
      - im:history
      - im:write
      - mpim:history # hear mentions in a group DM
      - reactions:write # acknowledge a message
      - users:read # names and time zones
settings:
  event_subscriptions:
    bot_events:
      - app_home_opened
      - app_mention
      - message.im
      - message.mpim
  interactivity:
    is_enabled: true
  org_deploy_enabled: false
  socket_mode_enabled: true
  token_rotation_enabled: false
