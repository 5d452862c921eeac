<View>
  <Header size="5" value="Content warning: these posts may be hateful or offensive. Stop if they distress you."/>
  {%- for name, definition in scheme.labels.items() if definition %}
  <Header size="6" value="{{ name }}: {{ definition }}"/>
  {%- endfor %}
  <Text name="text" value="$text"/>
  <Choices name="label" toName="text" choice="single-radio" required="true" showInline="true">
    {%- for name in scheme.labels %}
    <Choice value="{{ name }}"/>
    {%- endfor %}
  </Choices>
</View>
